import asyncio
import os
import shutil
from pathlib import Path

import pytest

from boxwright.linux import landlock
from boxwright.node.vmm.confinement import Command
from tests.support.confinement import assert_confined, assert_limited
from tests.test_vm.test_clones import process_of

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_the_vmm_is_confined(box):
    assert_confined(process_of(box), box.vm.jail.uid)


@pytest.mark.skipif(not Path("/sys/fs/cgroup/cgroup.controllers").exists(), reason="the host has no cgroup v2")
async def test_the_host_limits_the_vmm(sandbox):
    async with sandbox() as box:
        group = assert_limited(process_of(box), cpus=1, memory=512 << 20)
    assert not group.exists()


@pytest.mark.skipif(not landlock.version(), reason="the kernel has no Landlock")
async def test_landlock_refuses_what_the_owner_of_the_folder_could_otherwise_do(workshop):
    """/proc does not show Landlock, so a shell takes the VMM's place."""
    busybox = Path(shutil.which("busybox")).resolve()
    refused = "ln -s file link", "mkdir folder", "mkfifo pipe", "ls /"
    script = "; ".join(["echo x >file", *(f"{busybox} {attempt}" for attempt in refused)])
    jail = workshop.host.jails.create()
    try:
        await jail.spawn(Command(busybox, ["sh", "-c", script]))
        await jail.ended.wait()
        assert [path.name for path in jail.folder.iterdir()] == ["file"]
        assert jail.last_words().count("Permission denied") == len(refused)
    finally:
        await jail.destroy()


async def test_a_vmm_inherits_no_descriptor_that_is_not_meant_for_it(workshop):
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    jail = workshop.host.jails.create()
    try:
        await jail.spawn(Command(Path(shutil.which("busybox")).resolve(), ["sleep", "600"]))
        assert sorted(os.listdir(f"/proc/{jail.pid}/fd")) == ["0", "1", "2"]
        assert os.get_inheritable(writing)
    finally:
        await jail.destroy()
        os.close(reading)
        os.close(writing)


async def test_many_vmms_can_be_confined_at_once(workshop):
    jails = [workshop.host.jails.create() for _ in range(24)]
    try:
        await asyncio.gather(
            *(jail.spawn(Command(Path(shutil.which("busybox")).resolve(), ["true"])) for jail in jails)
        )
        await asyncio.gather(*(jail.ended.wait() for jail in jails))
        assert len({jail.pid for jail in jails}) == len(jails)
    finally:
        await asyncio.gather(*(jail.destroy() for jail in jails))
