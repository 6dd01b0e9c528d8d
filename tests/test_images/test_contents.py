"""An image's disk shows what a container runtime would."""

import os
import stat

import pytest

from boxwright.node.images import ImageConfig
from tests.support.images import (
    MTIME,
    Image,
    capabilities,
    char_device,
    directory,
    fifo,
    file,
    hard_link,
    opaque,
    symlink,
    whiteout,
)
from tests.test_images.conftest import source_of


@pytest.fixture
def unpack(store, publish, mount):
    async def pull_and_mount(*layers):
        image = publish(Image(list(layers)))
        return mount(await store.ensure(image, source_of(image)))

    return pull_and_mount


def names(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def owner_and_mode(path):
    status = path.lstat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.mark.parametrize(
    ("compression", "docker"), [("gzip", False), ("zstd", False), ("plain", False), ("gzip", True)]
)
async def test_every_format_gives_the_same_files(store, publish, mount, compression, docker):
    repeated = [file("a", "first")]
    layers = [repeated, [file("a", "second"), file("b", bytes(100_000))], [], repeated]
    other = Image([[file("wrong")]], architecture="s390x")
    image = publish(other, Image(layers, compression=compression), docker=docker)
    root = mount(await store.ensure(image, source_of(image)))
    assert {name: (root / name).read_bytes() for name in names(root)} == {"a": b"first", "b": bytes(100_000)}


async def test_upper_layers_delete_hide_and_replace(unpack):
    root = await unpack(
        [file("gone"), file("tree/deep/gone"), file("hidden/old"), file("was-file"), file("was-folder/old")],
        [
            whiteout("gone"),
            whiteout("tree"),
            whiteout("never-there"),
            file("hidden/-before-the-marker"),
            opaque("hidden"),
            file("hidden/new"),
            directory("was-file"),
            file("was-file/new"),
            file("was-folder"),
        ],
    )
    assert names(root) == [
        "hidden",
        "hidden/-before-the-marker",
        "hidden/new",
        "was-file",
        "was-file/new",
        "was-folder",
    ]


async def test_owners_modes_and_times_are_kept(unpack):
    previous_umask = os.umask(0o077)
    try:
        root = await unpack(
            [
                directory(".", mode=0o751, owner=(5, 6)),
                directory("tmp", mode=0o1777, mtime=1234),
                file("su", mode=0o6755, owner=(100_000, 70_000)),
                file("implied/locked", "text", mode=0o000),
                symlink("link", "su", owner=(7, 8), mtime=99),
            ],
            [file("tmp/later")],
        )
    finally:
        os.umask(previous_umask)
    assert owner_and_mode(root) == (5, 6, 0o751)
    assert owner_and_mode(root / "tmp") == (0, 0, 0o1777)
    assert owner_and_mode(root / "su") == (100_000, 70_000, 0o6755)
    assert owner_and_mode(root / "implied") == (0, 0, 0o755)
    assert owner_and_mode(root / "implied/locked") == (0, 0, 0)
    assert owner_and_mode(root / "link") == (7, 8, 0o777)
    assert [(root / name).lstat().st_mtime for name in ("su", "tmp", "link")] == [MTIME, 1234, 99]


async def test_an_image_with_no_layers_is_an_empty_root_that_all_can_enter(unpack):
    root = await unpack()
    assert (names(root), owner_and_mode(root)) == ([], (0, 0, 0o755))


async def test_links_and_special_files(unpack):
    root = await unpack(
        [
            file("one", "old"),
            hard_link("two", "one"),
            directory("usr/lib"),
            symlink("lib", "/usr/lib"),
            char_device("null", 1, 3),
            fifo("pipe"),
        ],
        [hard_link("three", "two"), file("one", "new"), file("lib/through-the-link")],
    )
    assert (root / "two").samefile(root / "three")
    assert ((root / "one").read_text(), (root / "two").read_text(), (root / "two").stat().st_nlink) == ("new", "old", 2)
    assert (os.readlink(root / "lib"), names(root / "usr/lib")) == ("/usr/lib", ["through-the-link"])
    assert (root / "null").lstat().st_rdev == os.makedev(1, 3)
    assert (root / "pipe").is_fifo()


async def test_file_capabilities_and_user_attributes_are_kept(unpack):
    attributes = {**capabilities(13), "user.note": b"\xff\x00binary"}
    root = await unpack([file("ping", "x", mode=0o755, owner=(1, 1), xattrs=attributes)])
    assert {name: os.getxattr(root / "ping", name) for name in os.listxattr(root / "ping")} == attributes


async def test_odd_names_can_be_listed_and_opened(unpack):
    odd = [" ", "!first", "-rf", "new\nline", "naïve ☃", os.fsdecode(b"\xff\xfe"), "n" * 254, "a\\b", "..."]
    root = await unpack([file(name, os.fsencode(name)) for name in odd])
    assert {name: os.fsdecode((root / name).read_bytes()) for name in os.listdir(root)} == {name: name for name in odd}


async def test_nothing_in_an_image_can_steer_the_overlay_above_it(unpack):
    steering = {"trusted.overlay.opaque": b"y", "trusted.overlay.redirect": b"/etc"}
    root = await unpack([directory("folder", xattrs=steering), char_device("folder/ghost", 0, 0), file("folder/real")])
    assert os.listxattr(root / "folder") == []
    assert names(root) == ["folder", "folder/real"]
    assert (root / "folder").stat().st_mtime == MTIME


async def test_a_layer_cannot_write_outside_the_root(unpack, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "keep").write_text("kept")
    root = await unpack(
        [symlink("x", str(outside))],
        [file("x/f", "inside"), whiteout("x/keep"), file(f"{'../' * 20}{outside}/climbed")],
    )
    assert (names(outside), (outside / "keep").read_text()) == (["keep"], "kept")
    assert names(root / outside.relative_to("/")) == ["climbed", "f"]


async def test_the_config_and_a_disk_fit_for_pmem(store, publish):
    settings = {"env": ["A=b c"], "user": "1:2", "working_dir": "/app", "entrypoint": ["run"], "cmd": ["-x"]}
    image = publish(Image([[file("a", "tail")]], **settings), docker=True)
    stored = await store.ensure(image, source_of(image))
    assert stored.config == ImageConfig(**settings)
    assert stored.disk.stat().st_size == 2 << 20
    assert stored.disk.read_bytes().index(b"tail") % 4096 == 0
    assert owner_and_mode(stored.disk) == (0, 0, 0o644)
    assert owner_and_mode(stored.folder) == owner_and_mode(stored.folder.parent) == (0, 0, 0o700)
