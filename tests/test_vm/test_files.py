import asyncio
import contextlib
import hashlib
import io
import tarfile

import pytest

from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.errors import GuestError
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def content(box, request):
    return b"".join([item.data async for item in box.vm.guest.stream(request) if isinstance(item, Chunk)])


async def listing(box, path, **options):
    batches = [item async for item in box.vm.guest.stream(messages.ListFolder(path=path, **options))]
    return [entry.path for batch in batches[:-1] for entry in batch.entries]


def archive(**files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize("size", [0, 20_000, (1 << 20) + 1])
async def test_a_file_comes_back_as_it_went_in(box, size):
    data = hashlib.shake_128().digest(size)
    await box.call(messages.WriteFile(path=f"/new/{size}/é 😀", mode=0o640, user="user"), data)
    assert await content(box, messages.ReadFile(path=f"/new/{size}/é 😀")) == data
    assert await content(box, messages.ReadFile(path=f"/new/{size}/é 😀", offset=5, length=7)) == data[5:12]
    assert await box.output(f"stat -c '%u %a' /new/{size} /new/{size}/*") == "1000 755\n1000 640"


async def test_a_replaced_file_keeps_its_owner_mode_and_links(box):
    await box.output("echo old >/tmp/real; chown 5:6 /tmp/real; chmod 751 /tmp/real; ln -s real /tmp/link")
    await box.call(messages.WriteFile(path="/tmp/link"), b"new")
    assert await box.output("stat -c '%u:%g %a' /tmp/real; readlink /tmp/link; cat /tmp/real") == "5:6 751\nreal\nnew"


async def test_an_aborted_upload_leaves_the_old_file_and_no_draft(box):
    async def broken():
        yield bytes(1 << 20)
        raise RuntimeError("the source broke")

    await box.call(messages.WriteFile(path="/abort/f"), b"old")
    with pytest.raises(RuntimeError):
        await box.call(messages.WriteFile(path="/abort/f"), broken())

    async def only_the_old_file():
        return await box.output("ls -A /abort; cat /abort/f") == "f\nold"

    await eventually_async(only_the_old_file)


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (messages.ReadFile(path="/absent"), "ENOENT"),
        (messages.ReadFile(path="/etc"), "EISDIR"),
        (messages.ReadFile(path="/dev/zero"), "EINVAL"),
        (messages.WriteFile(path="/etc"), "EISDIR"),
        (messages.WriteFile(path="/etc/passwd/x"), "ENOTDIR"),
        (messages.ListFolder(path="/etc/passwd"), "ENOTDIR"),
        (messages.Remove(path="/etc"), "ENOTEMPTY"),
        (messages.Remove(path="/", recursive=True), "Invalid"),
        (messages.Move(path="/etc/group", to="/etc/passwd", overwrite=False), "EEXIST"),
        (messages.Stat(path=""), "Invalid"),
    ],
)
async def test_refusals_have_a_code_and_leave_the_connection_usable(box, request_, code):
    with pytest.raises(GuestError) as raised:
        await box.call(request_, bytes(600_000))
    assert raised.value.code == code
    assert (await box.call(messages.Stat(path="/etc/passwd"))).type == "file"


async def test_folders_are_made_listed_moved_and_removed(box):
    await box.call(messages.MakeFolder(path="/a/b/c"))
    await box.output("cd /a; touch $(seq 100 199); ln -s /etc b/link")
    assert await listing(box, "/a") == [*(f"/a/{number}" for number in range(100, 200)), "/a/b"]
    assert (await listing(box, "/a", depth=9))[100:] == ["/a/b", "/a/b/c", "/a/b/link"]
    await box.call(messages.Move(path="/a", to="/dev/shm/on/another/mount"))
    assert (await box.call(messages.Stat(path="/dev/shm/on/another/mount/b/link"))).target == "/etc"
    await box.call(messages.Remove(path="/dev/shm/on", recursive=True))
    assert await box.output("ls /a /dev/shm/on 2>/dev/null; ls /etc/passwd") == "/etc/passwd"


async def test_a_tree_survives_a_round_trip(box):
    name = "n" * 200
    await box.output(f"mkdir -p /t/sub/empty; cd /t; seq 99999 >sub/{name}; echo >x; chmod 755 x; ln -s x l; mkfifo p")
    packed = await content(box, messages.PackTree(path="/t"))
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        assert tar.getnames() == ["t", "t/l", "t/sub", "t/sub/empty", f"t/sub/{name}", "t/x"]
    await box.call(messages.UnpackTree(path="/copies", top="u"), packed)
    survey = "find . ! -type p | sort | xargs stat -c '%N %a'; cat sub/n* | md5sum; stat -c %Y x"
    assert await box.output(survey, working_dir="/copies/u") == await box.output(survey, working_dir="/t")

    packed = await content(box, messages.PackTree(path="/t", follow_links=True, include_parent=False))
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        assert tar.getmember("l").isreg()


async def test_following_a_loop_of_links_is_refused(box):
    await box.output("mkdir /loop; ln -s /loop /loop/again")
    with pytest.raises(GuestError, match="/loop/again"):
        await content(box, messages.PackTree(path="/loop", follow_links=True))


@pytest.mark.parametrize(
    ("data", "options", "named"),
    [
        (archive(**{"../escape": b"x"}), {}, "leads out"),
        (archive(kept=bytes(5000))[:3000], {}, "ends inside"),
        (b"not an archive" * 100, {}, "tar archive"),
        (archive(kept=b"new"), {"overwrite": False}, "exists"),
    ],
    ids=["escaping", "cut off", "garbage", "existing"],
)
async def test_a_bad_archive_changes_nothing(box, data, options, named):
    await box.call(messages.WriteFile(path="/unpack/in/kept"), b"old")
    with pytest.raises(GuestError, match=named):
        await box.call(messages.UnpackTree(path="/unpack/in", **options), data)
    assert await box.output("find /unpack -type f; cat /unpack/in/kept") == "/unpack/in/kept\nold"


async def test_a_watch_follows_a_link_and_takes_two_changes_in_one(box):
    await box.output("mkdir /wl; echo x >/wl/f; chown user /wl/f; chmod 4755 /wl/f; ln -s /wl/f /wl-link")
    async with contextlib.aclosing(box.vm.guest.stream(messages.Watch(path="/wl-link"))) as events:
        assert await anext(events) == messages.Watching()
        await box.output(": >/wl/f", user="user")  # Also drops the set-id bit.
        assert await anext(events) == messages.FileEvent(kind="modified", path="/wl/f", is_folder=False)


async def test_a_watch_follows_folders_and_pairs_renames(box):
    await box.output("mkdir -p /w/old")
    async with contextlib.aclosing(box.vm.guest.stream(messages.Watch(path="/w", recursive=True))) as events:
        assert await anext(events) == messages.Watching()

        async def until(kind, path):
            async with asyncio.timeout(120):
                return await anext(event async for event in events if (event.kind, event.path) == (kind, path))

        await box.output("mkdir -p /w/a/b; echo >/w/a/b/f")
        await until("created", "/w/a/b/f")
        await box.output("mv /w/old /w/new")
        assert (await until("renamed", "/w/new")).old_path == "/w/old"
        await box.call(messages.WriteFile(path="/w/new/up"), b"x")
        assert await anext(events) == messages.FileEvent(kind="created", path="/w/new/up", is_folder=False)
        await box.output("rm -r /w")
        await until("removed", "/w/new/up")
        assert [event async for event in events][-2:] == [
            messages.FileEvent(kind="removed", path="/w", is_folder=True),
            messages.Done(),
        ]
