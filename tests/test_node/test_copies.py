"""Copies and wakes that meet something else part-way. A stand-in takes the place of the VM."""

import asyncio
import shutil
from unittest.mock import AsyncMock, Mock

import pytest

from boxwright.crds.box import Box
from boxwright.node.boxes.controller import BoxController
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.record import BoxFolder
from boxwright.node.forks import Forks
from boxwright.node.saves import SaveError
from boxwright.node.saves.passing import PassingSaves
from boxwright.node.vmm.base import VmmError
from tests.support.waiting import eventually_async
from tests.test_node.test_saves import SAMPLE

ROLLBACK = {"token": "1", "snapshot": {"name": "saved", "uid": "2"}}


@pytest.fixture
def folder(tmp_path):
    folder = BoxFolder(shutil.copytree(SAMPLE, tmp_path / "box"))
    folder.disk.touch()
    folder.record.lifetime_start = None
    return folder


@pytest.fixture
def services(folder):
    services = Mock(cluster=AsyncMock(), egress=AsyncMock(), snapshots=AsyncMock(), broker=AsyncMock())
    services.cluster.apply_status.return_value = services.cluster.add_finalizer.return_value = None
    services.egress.guest_network = Mock()
    services.volumes.take = AsyncMock(return_value=Mock(attachments=[], obstacle=Mock(return_value=None)))
    services.volumes.reconnect = services.volumes.settle = AsyncMock()
    services.host.platform = folder.paused().manifest.memory.needs
    services.host.pool.is_busy.return_value = False
    services.host.restore = AsyncMock(return_value=Mock(jail=AsyncMock(uid=1)))
    return services


def box_of(folder, accepted=None, **spec):
    status = {"image": folder.paused().manifest.image, "reset": accepted}
    metadata = {"name": "box", "uid": "1", "generation": 4, "resourceVersion": "1"}
    return Box(metadata=metadata, spec=spec, status=status)


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])


async def test_a_box_that_is_deleted_as_it_wakes_leaves_no_vm(folder, services):
    saving = asyncio.Event()

    async def save_slowly():
        saving.set()
        await asyncio.Event().wait()

    folder.save = save_slowly
    controller = BoxController(box_of(folder), folder, None, services)
    running = asyncio.create_task(controller.run())
    await asyncio.wait_for(saving.wait(), 60)
    await cancel(running)
    destroy = services.host.restore.return_value.jail.destroy
    assert not destroy.called  # An agent that exits leaves the VM to the next.

    await controller.destroy()
    assert destroy.called


async def test_a_box_whose_rollback_fails_can_be_stopped(folder, services):
    services.snapshots.open.side_effect = SaveError("damaged")
    box = box_of(folder, ROLLBACK, state="Stopped", reset={"token": "1", "snapshotRef": {"name": "saved"}})
    running = asyncio.create_task(BoxController(box, folder, None, services).run())

    written = await eventually_async(lambda: services.cluster.apply_status.call_args, 60)
    await cancel(running)
    assert (written.args[1].phase, written.args[1].reason) == ("Stopped", "SavedStateDamaged")
    assert folder.disk.exists()


async def test_a_withdrawn_rollback_waits_for_the_image_of_the_disk(folder, services):
    box = box_of(folder, ROLLBACK, state="Paused")
    own = folder.record.image = box.status.image.manifest_digest
    other = box.status.image.replace(manifest_digest="sha256:" + "1" * 64)
    controller = BoxController(box.replace(status=box.status.replace(image=other)), folder, None, services)
    running = asyncio.create_task(controller.run())

    def written():
        return (call := services.cluster.apply_status.call_args) and call.args[1]

    assert (await eventually_async(written, 60)).disk_image == own
    controller.update(box.replace(status=box.status.replace(reset=box.status.reset.replace(earlier_images=[other]))))
    await eventually_async(lambda: written().reason == "Paused", 60)
    await cancel(running)
    assert (written().disk_image, services.snapshots.open.called) == (None, False)


async def test_a_vmm_that_refuses_calls_after_an_agents_restart_is_no_failed_start(folder, services):
    folder.record.run, folder.record.pause = folder.paused().manifest.memory.run, None
    vm = Mock(release=AsyncMock(side_effect=VmmError("QEMU does not answer")), jail=Mock(is_frozen=False))
    running = asyncio.create_task(BoxController(box_of(folder), folder, vm, services).run())

    written = await eventually_async(lambda: services.cluster.apply_status.call_args, 60)
    await cancel(running)
    assert (written.args[1].phase, written.args[1].reason) == ("Running", "GuestNotResponding")


async def test_a_passing_save_outlasts_a_slow_copy(folder, tmp_path):
    async def make(draft):
        return folder.paused().copy(draft)

    save = await PassingSaves(tmp_path / "forks", kept_seconds=0.01).get("group", make)
    with save.in_use():
        await asyncio.sleep(0.1)
        assert (save.folder / "memory").exists()
    await eventually_async(lambda: not save.folder.exists(), 60)


async def test_a_parent_that_has_stopped_meanwhile_gives_no_fork(folder, tmp_path):
    async def copy_the_disk(uid, draft, **_):
        return folder.paused().copy(draft, memory=False)

    with pytest.raises(Problem, match="no processes"):
        await Forks(tmp_path, copy_the_disk).save_of("parent", "group")
