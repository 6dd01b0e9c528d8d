"""Directory and S3 volumes, as a real guest's NFS client sees them."""

import asyncio
import contextlib
import hashlib
import os
import secrets
import signal
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import pytest_asyncio

from boxwright.crds.network_settings import NetworkSettings
from boxwright.crds.volume import S3, BucketAccess
from boxwright.node.volumes.server.orders import BucketOrder
from boxwright.node.volumes.shares import ShareError, Shares
from boxwright.protocol.volumes import SHARE_PORTS, Mount, MountVolumes
from tests.support.s3 import ACCESS_KEY_ID, ADDRESS, SECRET_ACCESS_KEY
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.asyncio(loop_scope="session")

ONLY_LOOPBACK = NetworkSettings(closed_ranges=["0.0.0.0/0", "::/0"], open_ranges=[f"{ADDRESS}/32"])


class Mounter:
    def __init__(self, workshop, box):
        self.box = box
        self.name = secrets.token_hex(4)
        self.shares = Shares(workshop.folder, workshop.host.jails.cgroup)
        self._ports = iter(SHARE_PORTS)

    async def serve(self, port, folder, **options):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            await self.shares.start(self.name, port, self.box.vm.jail.pidfd, descriptor, **options)
        finally:
            os.close(descriptor)

    async def mount(self, path, folder, *, read_only=False, bucket=None):
        """The guest always mounts it for writing, as a hostile one could."""
        await self.serve(port := next(self._ports), folder, read_only=read_only, bucket=bucket)
        await self.box.call(MountVolumes(mounts=[Mount(path=path, port=port)]))
        return port

    def server_pid(self, port):
        """It is the one process that has this mount's replies open."""
        for link in Path("/proc").glob("[0-9]*/fd/*"):
            with contextlib.suppress(OSError):
                if os.readlink(link).endswith(f"/{self.name}/{port}.replies"):
                    return int(link.parts[2])
        raise AssertionError("no server runs")

    async def restart(self, port, folder, **options):
        os.kill(self.server_pid(port), signal.SIGKILL)
        await eventually_async(lambda: not self.shares.is_running(self.name, port))
        await self.serve(port, folder, read_only=False, **options)


@contextlib.asynccontextmanager
async def mounter(workshop, image):
    async with workshop.sandbox(image) as box:
        made = Mounter(workshop, box)
        yield made
    await made.shares.wait_until_ended(made.name)


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def one(workshop, image):
    async with mounter(workshop, image) as made:
        yield made


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def shared(one, tmp_path_factory):
    """The node's side of /shared."""
    folder = tmp_path_factory.mktemp("shared")
    folder.chmod(0o777)
    await one.mount("/shared", folder)
    return folder


async def test_a_directory_keeps_modes_owners_times_and_links(one, shared):
    script = """
        mkdir /shared/kinds && cd /shared/kinds && echo 'echo ran' > program && chmod 750 program && ./program
        chown 12:34 program && touch -d @1000000000 program && ln program second && ln -s program link && mkfifo pipe
        echo text > 'odd \\ né' && truncate -s 2 'odd \\ né' && mkdir a && mv a b && stat -c '%a %u:%g %Y %h' second
    """
    assert await one.box.output(["sh", "-ec", script]) == "ran\n750 12:34 1000000000 2"
    folder = shared / "kinds"
    assert {path.name for path in folder.iterdir()} == {"program", "second", "link", "pipe", "odd \\ né", "b"}
    assert (os.readlink(folder / "link"), (folder / "odd \\ né").read_text()) == ("program", "te")
    assert (folder / "program").stat().st_uid == 12


async def test_large_files_and_folders_come_through_whole(one, shared):
    (shared / "large").write_bytes(content := os.urandom(5_000_001))
    (shared / "many").mkdir()
    for number in range(500):
        (shared / "many" / f"a-long-name-{number:0200}").touch()
    script = "cd /shared; cp large copy; md5sum < copy; ls many | sort -u | wc -l; rm -r many"
    assert (await one.box.output(script)).split() == [hashlib.md5(content).hexdigest(), "-", "500"]
    assert (shared / "copy").read_bytes() == content
    assert not (shared / "many").exists()


async def test_the_guests_users_are_held_to_the_permissions(one, shared):
    await one.box.output("mkdir /shared/roots && cd /shared/roots && echo x > open && echo x > shut && chmod 600 shut")
    for command in ("cat shut", "echo > open", "touch new", "rm -f open", "chmod 777 open", "chown 1000 open"):
        assert (await one.box.run(f"cd /shared/roots && {command}", user="user")).exit.code, command
    # As git does, it writes a file that it made read-only.
    assert await one.box.output("umask 333; echo mine > /shared/own; stat -c %u /shared/own", user="user") == "1000"
    # Nor can it speak to the server itself, and claim to be root.
    dial = f"nc 192.0.0.1 {SHARE_PORTS[0]} < /dev/null"
    assert [(await one.box.run(dial, user=user)).exit.code for user in ("root", "user")] == [0, 1]


async def test_a_guest_leaves_nothing_on_the_node_that_grants_rights(one, shared):
    await one.box.output("cp /bin/busybox /shared/setuid && chmod 6755 /shared/setuid")
    assert (shared / "setuid").stat().st_mode & 0o7777 == 0o755
    assert (await one.box.run("mknod /shared/device c 1 3")).exit.code
    assert not (shared / "device").exists()


async def test_a_server_has_only_the_volume_and_few_rights(one, shared):
    process = Path(f"/proc/{one.server_pid(SHARE_PORTS[0])}")
    assert (process / "root").stat().st_ino == shared.stat().st_ino
    assert len((process / "mounts").read_text().splitlines()) == 1
    assert "CapPrm:\t00000000000000cb\n" in (process / "status").read_text()
    for kind in ("net", "pid", "mnt"):
        assert os.readlink(process / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}")


async def test_a_folder_that_becomes_a_link_does_not_lead_out(one, shared, tmp_path):
    (tmp_path / "file").write_text("outside")
    script = "mkdir /shared/swap && cd /shared/swap && echo inside > file && touch ../entered"
    script += " && until [ -e /shared/swapped ]; do sleep 0.1; done; cat file; echo new > made"
    process = await one.box.start(script, reader="test")
    await eventually_async((shared / "entered").exists)
    (shared / "swap").rename(shared / "moved")
    (shared / "swap").symlink_to(tmp_path)
    (shared / "swapped").touch()
    assert (await one.box.collect(process)).text == "inside"
    assert (shared / "moved/made").exists()
    assert os.listdir(tmp_path) == ["file"]


async def test_read_only_holds_against_a_guest_that_mounts_for_writing(one, tmp_path):
    (tmp_path / "file").write_text("kept")
    await one.mount("/frozen", tmp_path, read_only=True)
    for command in ("echo > file", "touch new", "rm file", "mkdir new", "chmod 0 file", "mv file new", "ln file new"):
        assert b"Read-only" in (await one.box.run(f"cd /frozen && {command}")).stderr, command
    assert await one.box.output("ls /frozen; cat /frozen/file") == "file\nkept"


async def test_an_open_file_outlasts_its_server(one, tmp_path):
    port = await one.mount("/lasting", tmp_path)
    script = "mkdir -p /lasting/a/b && cd /lasting/a/b && exec 3> file && echo one >&3 && mv file ../renamed"
    script += " && touch /lasting/opened && until [ -e /tmp/go ]; do sleep 0.1; done && echo two >&3 && touch here"
    process = await one.box.start(script, reader="test")
    await eventually_async((tmp_path / "opened").exists)
    await one.restart(port, tmp_path)
    await one.box.output("touch /tmp/go")
    assert (await one.box.collect(process)).text == ""
    assert (tmp_path / "a/renamed").read_text() == "one\ntwo\n"
    assert (tmp_path / "a/b/here").exists()


def order(s3, bucket, network=ONLY_LOOPBACK, key=SECRET_ACCESS_KEY):
    place = S3(bucket=bucket, prefix="/team/a/", endpoint=s3.endpoint)
    access = BucketAccess(s3=place, access_key_id=ACCESS_KEY_ID, secret_access_key=key)
    return BucketOrder(access=access, network=network, probe=True)


@pytest.fixture(scope="module")
def bucket(s3):
    return s3.new_bucket()


def objects(s3, bucket, folder):
    store = s3.store(bucket, f"team/a/{folder}")
    return {each["path"]: bytes(store.get(each["path"]).bytes()) for each in store.list().collect()}


async def test_s3_files_are_objects_once_they_are_closed(one, s3, bucket, tmp_path):
    s3.store(bucket).put("team/a/files/deep/given", b"given\n")
    s3.store(bucket).put("team/ab", b"outside the prefix")
    await one.mount("/s3", tmp_path, bucket=order(s3, bucket))
    script = """
        ls /s3; cd /s3/files; cat deep/given; echo more >> deep/given; mv deep/given moved; mkdir empty gone; rmdir gone
        echo long text > 'a b%20+né?#'; echo short > 'a b%20+né?#'; echo x > doomed; rm doomed; chmod 600 moved
        mkdir tree; echo leaf > tree/leaf; mv tree wood; ls deep empty wood
    """
    listed = await one.box.output(["sh", "-ec", script], user="user")
    assert listed.split() == ["files", "given", "deep:", "empty:", "wood:", "leaf"]
    assert objects(s3, bucket, "files") == {
        "moved": b"given\nmore\n",
        "a b%20+né?#": b"short\n",
        "wood/leaf": b"leaf\n",
        **{f"{name}/.boxwright-folder": b"" for name in ("deep", "empty", "wood")},
    }
    s3.store(bucket).put("team/a/files/moved", b"GIVEN\nMORE\n")
    assert await one.box.output("cat /s3/files/moved") == "GIVEN\nMORE"


async def test_s3_keeps_what_was_written_when_the_vm_dies_or_the_server_does(workshop, image, s3, bucket, tmp_path):
    async with mounter(workshop, image) as made:
        port = await made.mount("/s3", tmp_path, bucket=order(s3, bucket))
        write = "dd if=/dev/zero of=/s3/ends/{0} bs=1M count=17 2>/dev/null; touch /s3/ends/{0}.empty"
        await made.box.output("mkdir /s3/ends; " + write.format("first"))
        await made.restart(port, tmp_path, bucket=order(s3, bucket))
        await made.box.output(write.format("second"))
    found = objects(s3, bucket, "ends")
    assert found["first"] == found["second"] == bytes(17 << 20)
    assert found["first.empty"] == found["second.empty"] == b""


async def test_an_endpoint_that_trickles_holds_up_no_stop(workshop, image, s3, bucket, tmp_path):
    is_slow, endpoint = False, urlsplit(s3.endpoint)

    async def carry(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 if is_slow else 65536):
                writer.write(data)
                await asyncio.sleep(is_slow)

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(endpoint.hostname, endpoint.port)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async with await asyncio.start_server(serve, ADDRESS, 0) as proxy:
        slow = SimpleNamespace(endpoint=f"http://{ADDRESS}:{proxy.sockets[0].getsockname()[1]}")
        async with mounter(workshop, image) as made:
            port = await made.mount("/s3", tmp_path, bucket=order(slow, bucket).replace(patience=0))
            await made.box.output("mkdir /s3/slow; truncate -s 17M /s3/slow/file")
            is_slow = True
        assert made.shares.last_words(made.name, port) == "it did not finish within 0 s"
    async with mounter(workshop, image) as made:
        await made.mount("/s3", tmp_path, bucket=order(s3, bucket))
    assert objects(s3, bucket, "slow")["file"] == bytes(17 << 20)


async def test_s3_read_only(one, s3, bucket, tmp_path):
    s3.store(bucket).put("team/a/frozen/file", b"kept")
    await one.mount("/s3-frozen", tmp_path, bucket=order(s3, bucket), read_only=True)
    for command in ("echo > file", "touch new", "rm file", "mkdir new", "mv file new"):
        assert b"Read-only" in (await one.box.run(f"cd /s3-frozen/frozen && {command}")).stderr, command
    assert objects(s3, bucket, "frozen") == {"file": b"kept"}


async def test_an_s3_server_that_cannot_start_says_why(one, s3, bucket, tmp_path):
    closed = ONLY_LOOPBACK.replace(open_ranges=[])
    for wrong, cause in (
        (order(s3, bucket, network=closed), f"{ADDRESS} is closed to boxes"),
        (order(s3, bucket, key="wrong"), "^it answered SignatureDoesNotMatch$"),
        (order(s3, "no-such-bucket"), "^it answered NoSuchBucket$"),
    ):
        with pytest.raises(ShareError, match=cause):
            await one.serve(SHARE_PORTS[-1], tmp_path, read_only=False, bucket=wrong)
        await eventually_async(lambda: not one.shares.is_running(one.name, SHARE_PORTS[-1]))
