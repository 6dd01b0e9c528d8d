"""Archives as a hostile box could make them."""

import io
import os
import random
import tarfile
import tracemalloc
from contextlib import suppress

import pytest

from boxwright.sdk.errors import GuestFaultError
from boxwright.sdk.unpacking import save_private, save_tree
from tests.support.images import char_device, directory, fifo, file, hard_link, symlink


def archive(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for info, content in entries:
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def outside(tmp_path):
    """A folder beside the destination, which must come out of every test untouched."""
    (folder := tmp_path / "outside").mkdir()
    (folder / "secret").write_text("mine")
    yield folder
    assert {path.name for path in tmp_path.iterdir()} <= {"outside", "out"}
    assert [(path.name, path.read_text(), path.stat().st_nlink) for path in folder.iterdir()] == [("secret", "mine", 1)]


@pytest.fixture
def unpack(tmp_path, outside):
    return lambda data, top="": save_tree([data], tmp_path / "out", top, overwrite=True)


def test_a_name_cannot_lead_out(unpack, outside):
    for name in ("../outside/secret", "a/../../outside/new", str(outside / "new"), "."):
        with pytest.raises(GuestFaultError):
            unpack(archive(file(name, "theirs")))


def test_links_that_lead_out_are_skipped(unpack, outside, tmp_path):
    links = {"absolute": str(outside), "up": "../outside", "d/up": "../../outside", "twisted": "self/../outside"}
    entries = [symlink("self", "."), symlink("d/fine", "../self"), *(symlink(*link) for link in links.items())]
    copied = unpack(archive(*entries, file("up/secret", "theirs")))
    assert copied.skipped == list(links)
    assert (tmp_path / "out/up/secret").read_text() == "theirs"
    assert os.readlink(tmp_path / "out/d/fine") == "../self"


def test_a_link_cannot_reach_the_neighbours_of_its_tree(unpack):
    assert unpack(archive(symlink("config", "../.env")), top="results").skipped == ["config"]


def test_nothing_is_written_through_a_link_that_was_there(unpack, outside, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/folder").symlink_to(outside)
    (tmp_path / "out/file").symlink_to(outside / "secret")
    with pytest.raises(OSError, match="folder"):
        unpack(archive(file("folder/secret", "theirs")))
    with pytest.raises(OSError, match="folder"):
        unpack(archive(file("secret", "theirs")), top="folder")
    unpack(archive(file("file", "theirs")))
    assert not (tmp_path / "out/file").is_symlink()


def test_no_special_files_and_no_special_bits(unpack, outside, tmp_path):
    special = [hard_link("hard", str(outside / "secret")), char_device("null", 1, 3), fifo("pipe")]
    copied = unpack(
        archive(*special, file("tool", mode=0o6755, owner=(7, 7)), directory("shut", mode=0), file("shut/f"))
    )
    assert copied.skipped == ["hard", "null", "pipe"]
    found = (tmp_path / "out/tool").stat()
    assert (found.st_mode & 0o7000, found.st_uid) == (0, os.getuid())
    assert (tmp_path / "out/shut").stat().st_mode & 0o700 == 0o700


def test_a_local_pipe_or_link_is_not_replaced_and_a_private_file_stays_private(unpack, tmp_path):
    unpack(archive(file("key", mode=0o600), symlink("link", "key")))
    unpack(archive(file("key", mode=0o755)))
    assert (tmp_path / "out/key").stat().st_mode & 0o777 == 0o700
    os.mkfifo(pipe := tmp_path / "out/pipe")
    for call in (
        lambda: unpack(archive(file("pipe"))),
        lambda: unpack(archive(symlink("pipe", "key"))),
        lambda: save_private([b"x"], pipe),
        lambda: save_private([b"x"], tmp_path / "out/link"),
    ):
        with pytest.raises(FileExistsError):
            call()
    assert (pipe.is_fifo(), (tmp_path / "out/link").is_symlink()) == (True, True)


@pytest.mark.parametrize("length", [0, 100, 600, 2048, 2560])
def test_an_archive_that_is_cut_short_fails_and_leaves_no_part(unpack, tmp_path, length):
    with pytest.raises(GuestFaultError):
        unpack(archive(file("f", bytes(2048)))[:length])
    assert all(path.stat().st_size == 2048 for path in (tmp_path / "out").iterdir())


def test_a_damaged_header_is_not_taken_for_the_end(unpack):
    with pytest.raises(GuestFaultError, match="damaged"):
        unpack(archive(file("a"))[:512] + b"x" * 2048)


def test_a_header_cannot_claim_the_memory(unpack):
    header = tarfile.TarInfo("huge")
    header.type, header.size = tarfile.XHDTYPE, 1 << 32
    with pytest.raises(GuestFaultError, match="too long"):
        unpack(header.tobuf())


def test_memory_does_not_grow_with_the_entries(tmp_path):
    entries = (fifo(f"{number:090}")[0].tobuf() for number in range(10_000))
    tracemalloc.start()
    save_tree((chunk for part in (entries, [bytes(1024)]) for chunk in part), tmp_path, "", overwrite=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_random_damage_is_only_ever_an_error(unpack):
    seeded = random.Random(3)
    good = archive(directory("d"), file("d/" + "é" * 60, "x" * 600), symlink("l", "d/" + "y" * 120), file("z"))[:8192]
    for _ in range(200):
        data = bytearray(good)
        for _ in range(seeded.randint(1, 4)):
            block = seeded.randrange(0, len(data), 512)
            data[block + seeded.randrange(160)] = seeded.choice(b"\0\xff/.-059 =\nxgLKS")
            if data[block + 257 : block + 262] == b"ustar":
                data[block + 148 : block + 156] = b" " * 8
                data[block + 148 : block + 155] = b"%06o\0" % sum(data[block : block + 512])
        with suppress(GuestFaultError, OSError):
            unpack(bytes(data))
