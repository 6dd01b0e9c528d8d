"""Saving a running VM, and restoring copies of it."""

import asyncio
import shutil
import time
from pathlib import Path

import pytest

from boxwright.crds.units import MIB
from boxwright.node.vmm.base import MEMORY, PATCH
from boxwright.node.vmm.memory import LARGEST_PATCH
from boxwright.protocol import messages, saving
from tests.support.waiting import eventually_async
from tests.test_vm.test_clones import process_of

pytestmark = pytest.mark.asyncio(loop_scope="session")

# It draws random values as fast as it can, and after each notes whose it was.
DRAW = """while :; do
read -r before </etc/hostname; read -r id </proc/sys/kernel/random/uuid; read -r after </etc/hostname
echo $id $before $after
done >/dev/shm/drawn"""


def anonymous_bytes(box):
    mappings = (process_of(box) / "smaps").read_text().split("/vm/memory\n")[1:]
    return sum(int(each.split("Anonymous:")[1].split()[0]) << 10 for each in mappings)


async def test_copies_carry_on_the_processes_with_their_own_name_entropy_clock_and_disk(workshop, image, sandbox):
    async with sandbox(name="parent") as parent:
        await parent.output("echo before >/file")
        await parent.start(DRAW)
        lines = await parent.start(
            "for n in 1 2; do echo $n; until [ -e /go ]; do usleep 50000; done; done", reader="test"
        )
        reading = asyncio.create_task(parent.collect(lines))
        await parent.output("until [ -s /dev/shm/drawn ]; do :; done")
        save = await workshop.save(parent)
        await parent.output("touch /go; echo after >/file")
        assert (await reading).stdout == b"1\n2\n"

        async with workshop.restored(save, image, "one") as one, workshop.restored(save, image, "two") as two:
            assert [await box.output("hostname") for box in (parent, one, two)] == ["parent", "one", "two"]
            before = time.time()
            assert before - 5 <= int(await two.output("date +%s")) <= time.time() + 1
            await one.output("touch /go; sync")
            assert (await one.collect(lines)).stdout == b"1\n2\n"
            assert await two.output("cat /file; ls /go 2>/dev/null; true") == "before"

            script = "a=$(wc -l </dev/shm/drawn); until [ $(wc -l </dev/shm/drawn) -gt $((a + 9)) ]; do :; done"
            drawn = [set((await box.output(f"{script}; cat /dev/shm/drawn")).splitlines()[:-1]) for box in (one, two)]
            of_the_parent = [{line for line in lines if line.endswith(" parent parent")} for lines in drawn]
            assert of_the_parent[0] == of_the_parent[1] != set(), "a copy ran before it had its own name"
            own = [{line.split()[0] for line in lines if "parent" not in line} for lines in drawn]
            assert own[0]
            assert own[0].isdisjoint(own[1])


async def test_a_save_holds_what_was_written_and_copies_share_it(workshop, image, sandbox):
    # Past 3 GiB, the RAM is in two regions, and the guest takes its pages from the upper one.
    fields = {"resources": {"memory": "4Gi"}}
    async with sandbox(**fields) as parent:
        small = await parent.output("head -c 1m /dev/urandom | tee /dev/shm/small | md5sum")
        first = await workshop.save(parent, **fields)
    assert 1 << 20 < (first.folder / PATCH).stat().st_size <= LARGEST_PATCH

    async with workshop.restored(first, image) as child:
        assert await child.output("md5sum </dev/shm/small") == small
        large = await child.output("for n in $(seq 48); do cat /dev/shm/small; done | tee /dev/shm/large | md5sum")
        second = await workshop.save(child, **fields)
    assert not (second.folder / PATCH).exists()
    assert (second.folder / "memory").stat().st_blocks * 512 < 400 << 20

    async with workshop.restored(second, image) as grandchild:
        assert await grandchild.output("md5sum </dev/shm/small; md5sum </dev/shm/large") == f"{small}\n{large}"
        assert anonymous_bytes(grandchild) < 24 << 20


def marks_written_pages():
    return " sd " in Path("/proc/self/smaps").read_text()


def require_all_of_the_ram(box, folder, patch):
    """Of a VM that is held, with its RAM in one mapping."""
    (mapping,) = [line for line in (process_of(box) / "maps").read_text().splitlines() if line.endswith("/vm/memory")]
    saved = bytearray((folder / MEMORY).read_bytes())
    if patch:
        with (folder / PATCH).open("rb") as pieces:
            for offset, length in patch:
                saved[offset : offset + length] = pieces.read(length)
    with (process_of(box) / "mem").open("rb", buffering=0) as ram:
        ram.seek(int(mapping.partition("-")[0], 16))
        assert [at for at in range(0, len(saved), MIB) if ram.read(MIB) != saved[at : at + MIB]] == []


@pytest.mark.skipif(not marks_written_pages(), reason="the kernel has no soft-dirty marks")
async def test_a_later_save_holds_only_what_changed_for_as_long_as_an_earlier_one_exists(workshop, image, sandbox):
    fields = {"resources": {"memory": "256Mi"}}

    async def save_after(name, script):
        await box.output(script)
        (folder := workshop.folder / f"later-{name}").mkdir()
        await box.vm.hold(flush=False)
        require_all_of_the_ram(box, folder, (await box.vm.capture(256 * MIB, folder)).complete())
        await box.vm.release()
        return folder / MEMORY

    async with sandbox(**fields) as box:
        fill = "head -c 1m /dev/urandom >/seed; for n in $(seq 32); do cat /seed; done >"
        first = await save_after("first", f"{fill}/dev/shm/a; sync")
        # The CPU writes some pages, and the disk's device others.
        second = await save_after("second", "dd if=/seed of=/dev/shm/a bs=1M seek=3 iflag=direct conv=notrunc")
        assert second.samefile(first)
        third = await save_after("third", f"{fill}/dev/shm/b")
        assert not third.samefile(first)
        shutil.rmtree(third.parent)
        fourth = await save_after("fourth", "head -c 9999 /dev/urandom >/dev/shm/c")
        assert fourth.stat().st_nlink == 1

        digests = await box.output("date >/dev/shm/d; md5sum /dev/shm/?")
        last = await workshop.save(box, **fields)
    assert (last.folder / MEMORY).samefile(fourth)
    async with workshop.restored(last, image) as copy:
        assert await copy.output("md5sum /dev/shm/?") == digests


async def test_a_copy_can_use_the_ids_of_the_originals_execs(workshop, image, sandbox):
    def run(box, word):
        start = messages.Start(id="exec-build", argv=["echo", word], keep=True)
        return box.call(messages.Wait(id=start.id, start=start))

    async with sandbox() as parent:
        await run(parent, "parent")
        save = await workshop.save(parent)
    async with workshop.restored(save, image) as child:
        assert (await run(child, "child")).stdout == "child\n"


async def test_a_box_is_idle_without_requests_and_load(sandbox):
    async with sandbox() as box:

        async def idle_seconds():
            return (await box.call(saving.GetIdleTime())).seconds

        spinner = await box.start("while :; do :; done")
        await asyncio.sleep(1)
        assert await idle_seconds() < 0.9
        await box.call(messages.Signal(id=spinner, signal=9))
        sleeper = await box.start("sleep 1000")

        async def has_idled():
            await box.call(messages.GetUsage())
            return await idle_seconds() > 1

        await eventually_async(has_idled)
        waiting = asyncio.create_task(box.call(messages.Wait(id=sleeper)))

        async def is_in_use():
            return await idle_seconds() == 0

        await eventually_async(is_in_use)
        waiting.cancel()
