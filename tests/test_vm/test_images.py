"""An image, as seen from inside."""

from pathlib import Path

import pytest

from boxwright.node.vmm.base import Machine
from tests.support import images
from tests.support.images import Image, busybox, directory, file

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_layers_and_settings_are_as_a_container_runtime_has_them(workshop):
    lower = [directory("gone"), file("gone/f"), directory("hidden"), file("hidden/old"), file("data/one", "1")]
    upper = [
        directory(".", mode=0o751),
        images.whiteout("gone"),
        images.opaque("hidden"),
        file("hidden/new", mode=0o4750, owner=(7, 8)),
        images.hard_link("data/two", "data/one"),
        file("lost+found/lost+found.txt", "found"),
        file(f"lost+found/{'n' * 255}", "long"),
        images.symlink("data/link", "/data/one"),
        images.symlink("etc/resolv.conf", "../run/absent/resolv.conf"),
    ]
    image = Image([busybox(), lower, upper], env=["A=b=c"], user="user", working_dir="/data", compression="zstd")
    async with workshop.sandbox(await workshop.add_image(image)) as box:
        assert await box.output("echo $A $(id -un) $PWD") == "b=c user /data"
        assert await box.output("ls /gone /hidden 2>/dev/null; stat -c %a /") == "/hidden:\nnew\n751"
        assert await box.output("stat -c '%a %u:%g %Y' /hidden/new") == f"4750 7:8 {images.MTIME}"
        assert await box.output("cat /lost+found/*; ls -A / | grep -c boxwright; true") == "foundlong0"
        assert await box.output("cat link; stat -c %h one; [ one -ef two ]") == "12"
        await box.output("mv /data /moved && echo 2 >>/moved/one && rm /hidden/new", user="root")
        assert await box.output("cat /moved/one; ls /hidden", working_dir="/") == "12"


async def test_an_image_needs_no_shell_libc_or_usual_folders(workshop):
    program = Path("/bin/busybox").read_bytes()
    obstacles = [file("proc"), file("etc"), images.symlink("dev", "/nowhere")]
    image = await workshop.add_image(Image([[file("id", program, mode=0o755), *obstacles]], user="9:9"))
    async with workshop.sandbox(image) as box:
        assert await box.output(["/id"]) == "uid=9 gid=9 groups=9"


async def test_an_image_too_large_to_map_is_read_as_a_disk(workshop, image, monkeypatch):
    assert not Machine(cpus=1, memory=512 << 20, image_size=5 << 30).maps_image
    monkeypatch.setattr(Machine, "maps_image", False)
    async with workshop.sandbox(image, resources={"memory": "130Mi"}) as box:
        assert await box.output("ls /sys/block") == "pmem0\nvda\nvdb"
