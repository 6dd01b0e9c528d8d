"""What is measured, in the same way for every contender."""

import asyncio
import ctypes
import os
import signal
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.contenders import Contender, Create
from benchmarks.creates import measure_bursts, measure_unseen
from benchmarks.forks import measure_forks
from benchmarks.network import measure_network
from benchmarks.timing import PAUSE_SECONDS, expect, timed_until_it_works
from benchmarks.traffic import measure_traffic

WARM_UP_BOXES, WARM_UP_SECONDS = 2, 60
IDLE_SECONDS = 15
PR_SET_CHILD_SUBREAPER = 36
CREATE_ROW, SPARE_ROW = "Create to first command, ms", "Warm spare to first command, ms"

Rows = dict[str, list[float]]


async def measure(contender: Contender[Any], count: int, groups: Collection[str]) -> Rows:
    """Samples by row. No box is removed just before a create: under emulation, that slows BoxLite's by half."""
    boxes: list[Any] = []

    async def time_creates(
        create: Create[Any], count: int, pause: float = PAUSE_SECONDS, *, warm: bool = False
    ) -> list[float]:
        samples = []
        for _ in range(count):
            if warm:
                await contender.await_spare()
                await asyncio.sleep(pause)
            name = f"bench-{len(boxes)}"
            milliseconds, (box, output) = await timed_until_it_works(partial(create, name, ["/bin/echo", name]))
            expect(output, f"{name}\n", f"{contender.name}'s first output")
            boxes.append(box)
            samples.append(milliseconds)
            await asyncio.sleep(pause)
        return samples

    await time_creates(contender.create_and_run, WARM_UP_BOXES, pause=0)
    await asyncio.sleep(WARM_UP_SECONDS)
    rows: Rows = {}

    async def time_plain_creates() -> Rows:
        memory_before = family_pss_kib()
        samples = await time_creates(contender.create_and_run, count)

        await asyncio.sleep(IDLE_SECONDS)
        # Counters drop what has shrunk, so memory that a garbage collector happens to return is not set against boxes.
        added = {program: kib / 1024 / count for program, kib in (family_pss_kib() - memory_before).most_common()}
        print("  MiB a box:", ", ".join(f"{program} {mib:.1f}" for program, mib in added.items()), flush=True)
        return {CREATE_ROW: samples, "Each further idle box, MiB": [sum(added.values())]}

    async def time_other_ways() -> Rows:
        found = {}
        for row, create in contender.other_ways_to_create().items():
            await time_creates(create, 1)
            found[row] = await time_creates(create, count)
        return found

    async def time_spares() -> Rows:
        if contender.is_peer:  # It has none.
            return {SPARE_ROW: rows.get(CREATE_ROW) or await time_creates(contender.create_and_run, count)}
        await time_creates(contender.create_and_run, WARM_UP_BOXES, warm=True)
        samples = await time_creates(contender.create_and_run, count, warm=True)
        await contender.drop_spares()
        return {SPARE_ROW: samples}

    async def remove_all() -> None:
        while boxes:
            with suppress(*[Exception] * contender.is_peer):
                await contender.remove(boxes.pop())

    async def add(group: str, measuring: Callable[[], Awaitable[Rows]]) -> None:
        try:
            rows.update(await measuring() if group in groups else {})
        except Exception as error:
            if not contender.is_peer:
                raise
            print(f"  No figures for {group}: {error!r:.300}", flush=True)

    # These come first, since a peer's idle boxes take CPU from its later rows.
    await add("traffic", lambda: measure_traffic(contender, boxes[0]))
    await add("network", lambda: measure_network(contender))
    await add("create", time_plain_creates)
    await add("create", time_other_ways)
    await add("spare", time_spares)
    await remove_all()
    await add("unseen", lambda: measure_unseen(contender, boxes))
    await remove_all()
    if contender.can_fork:
        await add("fork", lambda: measure_forks(contender, count))
    await add("burst", lambda: measure_bursts(contender, boxes))  # Last, since failed starts leave VMs behind.
    await remove_all()
    return rows


def adopt_orphans() -> None:
    """Keep processes that detach themselves among our descendants, where their memory is counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@contextmanager
def leaving_no_process() -> Iterator[None]:
    """A VM that one contender leaves behind would take CPU from the next."""
    before = set(family())
    try:
        yield
    finally:
        for pid in set(family()) - before:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def family() -> Iterator[int]:
    """This process, and all that it has started."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(int(stat.parent.name))
    pending = [os.getpid()]
    while pending:
        yield (pid := pending.pop())
        pending += children[pid]


def family_pss_kib() -> Counter[str]:
    """The proportional set size of each program in the family."""
    sizes: Counter[str] = Counter()
    for pid in family():
        with suppress(FileNotFoundError, ProcessLookupError):
            program = Path(f"/proc/{pid}/comm").read_text().strip()
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            sizes[program] += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return sizes
