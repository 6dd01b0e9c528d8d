"""When and where the operator moves a box. The tests play the nodes, and no bucket is ever reached."""

import asyncio
import shutil
from unittest.mock import AsyncMock, Mock

import pytest

from boxwright.crds.box import NODE_FINALIZER, Box, BoxStatus
from boxwright.crds.resource import condition, ready, stalled
from boxwright.crds.snapshot import Snapshot
from boxwright.crds.storage import Storage
from boxwright.crds.volume import Volume
from boxwright.kube import ApiError, Cluster
from boxwright.node.boxes.attempt import Attempt
from boxwright.node.boxes.driver import Driver
from boxwright.node.boxes.moving import Mover
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.record import BoxFolder
from boxwright.node.bucket.publication import Publication
from boxwright.node.saves import SaveError
from boxwright.node.snapshots import Snapshots
from tests.support.waiting import eventually_async
from tests.test_bucket.conftest import SAMPLES
from tests.test_operator.conftest import Operator

STORED = {"place": "Bucket", "id": "0" * 32, "architecture": "amd64", "memory": {"vmm": "test", "cpu": "ours"}}


@pytest.fixture(scope="module")
def operator(control_plane, tmp_path_factory, unused_tcp_port_factory):
    settings = {"bucket": {"name": "unused", "endpoint": "http://127.0.0.1:9"}, "operator": {"nodeGraceSeconds": 0}}
    operator = Operator(control_plane, tmp_path_factory.mktemp("operator"), unused_tcp_port_factory(), **settings)
    operator.start()
    yield operator
    operator.stop()
    assert "Traceback" not in operator.log.read_text(), operator.log.read_text()


pytestmark = pytest.mark.usefixtures("operator")


class Rig:
    def __init__(self, kube, pool):
        self.kube, self.pool = kube, pool

    async def box(self, name, phase, storage=None, **spec):
        box = await self.pool.until(await self.pool.box(name, **spec), "Placed")
        await self.report(box, ready(phase), phase=phase, storage=storage)
        return await self.pool.until(box, phase)

    async def report(self, obj, conditions=None, **status):
        status |= {"conditions": [each.to_json() for each in conditions]} if conditions else {}
        await self.kube.connection.call(
            "PATCH", f"{path(obj)}/status", body={"status": status}, content_type="application/merge-patch+json"
        )

    async def until(self, box, **move):
        async def check():
            found = await self.kube.get(Box, box.name, box.namespace)
            assert found.status.move
            assert {name: getattr(found.status.move, name) for name in move} == move
            return found

        return await eventually_async(check)

    async def cordon(self, node, is_closed=True):
        await self.kube.patch(node, {"spec": {"unschedulable": is_closed}})

    async def lose(self, node):
        await self.pool.report(node, lease={"renew_time": None})


def path(obj):
    return f"/apis/{obj.api_version}/namespaces/{obj.namespace}/{obj.plural}/{obj.name}"


@pytest.fixture
def rig(kube, pool):
    return Rig(kube, pool)


async def test_a_drain_asks_only_as_many_boxes_to_leave_as_have_somewhere_to_go(rig, pool, kube, namespace):
    home = await pool.node("a", cpu="ours")
    await kube.create(Volume(metadata={"name": "data", "namespace": namespace}, spec={"disk": {"size": "64Mi"}}))
    bound = await rig.box("bound", "Running", volumes=[{"name": "data", "mountPath": "/data"}])
    first, second = await rig.box("first", "Running"), await rig.box("second", "Running")
    other = await pool.node("b", cpu="theirs", cpus=1)
    await rig.cordon(home)
    assert "Its Volume data" in (await rig.until(bound, reason="BoundByVolume")).status.move.message
    assert "on the CPU ours" in (await rig.until(first, reason="NoCompatibleNode")).status.move.message

    await pool.report(other, cpu="ours", cpus=1)

    async def one_each():
        boxes = [await kube.get(Box, box.name, namespace) for box in (first, second)]
        by_reason = {box.status.move.reason: box for box in boxes if box.status.move}
        return by_reason.keys() == {None, "InsufficientCPU"} and by_reason[None]

    leaving = await eventually_async(one_each)
    assert (leaving.is_leaving, leaving.status.node_name) == (True, home.name)
    await rig.cordon(home, False)
    await rig.until(leaving, leaving=False, count=0)
    await rig.until(bound, reason=None)


async def test_a_lost_nodes_box_prefers_a_node_for_its_memory_and_makes_do_without(rig, pool, kube):
    home = await pool.node("a", cpu="ours")
    paused, running = await rig.box("paused", "Paused", STORED), await rig.box("running", "Running")
    await kube.add_finalizer(doomed := await rig.box("doomed", "Paused", {"place": "Node"}), NODE_FINALIZER)
    await rig.lose(home)
    assert "no other node" in (await pool.until(paused, "NodeLost")).status.condition("Stalled").message
    await pool.until(await pool.snapshot("running"), "NodeLost")
    await pool.until(await pool.copy(forkRef={"name": "running"}), "NodeLost")
    await rig.report(running, [condition("ExecsFinished", True, "Finished").replace(observed_generation=1)])
    edited = await kube.patch(running, {"spec": {"execs": [{"name": "later", "command": ["true"]}]}})

    async def answered():
        status = (await kube.get(Box, running.name, running.namespace)).status
        return status.observed_generation == edited.metadata.generation and status

    status = await eventually_async(answered)
    assert (status.reason, status.holds("ExecsFinished")) == ("NodeLost", False)
    await kube.delete(doomed)
    await eventually_async(lambda: _is_gone(kube, doomed))

    other = await pool.node("b", cpu="theirs")
    assert (await rig.until(paused, count=1)).status.node_name == other.name
    await rig.report(paused, stalled("MemoryNotRestorable", "another CPU"))
    await rig.until(paused, reason="NodeNotReady")
    await pool.report(home, cpu="ours")
    assert (await rig.until(paused, count=2, reason=None)).status.node_name == home.name
    assert (await pool.until(running, "NodeBack")).status.node_name == home.name


async def _is_gone(kube, box):
    return await kube.get(Box, box.name, box.namespace) is None


async def test_of_a_move_and_a_wake_only_one_succeeds(rig, pool, kube, control_plane):
    home = await pool.node("a", cpu="ours")
    woken, moved = await rig.box("woken", "Paused", STORED), await rig.box("moved", "Paused", STORED)
    other = await pool.node("b", cpu="ours")
    async with await Cluster.connect(control_plane.kubeconfig_for("boxwright-node", node=home.name)) as agent:
        for changes in ({"move": {"count": 1}}, {"move": {"count": 1}, "nodeName": other.name}):
            with pytest.raises(ApiError, match="node agent may not"):
                await agent.patch_status(woken, changes)
        await Publication(agent, None, woken).withdraw()
        with pytest.raises(ApiError, match="except in a move of a box that is in the bucket"):
            await rig.report(woken, nodeName=other.name, move={"count": 1})

        await rig.cordon(home)
        await rig.until(moved, count=1)
        assert (await rig.until(woken, leaving=True)).status.storage == Storage(place="Node", id=STORED["id"])
        with pytest.raises(Problem, match=r"no longer on this node|has not been moved"):
            await Publication(agent, None, moved).withdraw()

        # Back on its node, it may have run elsewhere meanwhile.
        await rig.cordon(home, False)
        await rig.cordon(other)
        await rig.until(moved, count=2)
        with pytest.raises(Problem, match="no longer on this node"):
            await Publication(agent, None, moved).withdraw()


async def test_a_lost_nodes_snapshot_says_so_until_a_node_has_it_again(rig, pool, kube, control_plane, tmp_path):
    home = await pool.node("a")
    await rig.report(await rig.box("source", "Running"), startedAt="2026-01-01T00:00:00Z")
    bound, late, untaken = [
        await pool.until(await pool.snapshot("source", name), "Taking") for name in ("bound", "late", "untaken")
    ]
    for snapshot in (bound, late):
        shutil.copytree(SAMPLES / "paused-box-1/saved", tmp_path / "snapshots" / snapshot.uid)

    async def copy_box(*_, **__):
        await asyncio.Future()

    async with await Cluster.connect(control_plane.kubeconfig_for("boxwright-node", node=home.name)) as agent:
        keeper = Snapshots(home.name, tmp_path, agent, Mock(), Mock(is_configured=False), Mock(), copy_box)
        keeping = asyncio.create_task(keeper.run())
        try:
            for snapshot in (bound, late):
                await eventually_async(lambda: _storage(kube, snapshot))  # noqa: B023
                await pool.until(snapshot, "Taken")
            await rig.lose(home)
            for each in (bound, late, untaken):
                assert (await pool.until(each, "NodeLost")).status.holds("Stalled")
            copy = await pool.until(await pool.copy(snapshotRef={"name": "bound"}), "NodeLost")

            await rig.report(late, storage=STORED)  # The node was only cut off, and its upload has ended.
            await pool.report(home)
            for snapshot in (bound, late):
                assert not (await pool.until(snapshot, "Taken")).status.holds("Stalled")
            await pool.until(copy, "Placed")
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])


async def _storage(kube, holder):
    return (await kube.get(type(holder), holder.name, holder.namespace)).status.storage


async def stopped_here(kube, box, path, *, moves=0):
    """The box's driver, on a node that has a disk of it and can start no VM."""
    earlier = BoxFolder(path)
    earlier.record.disk_size, earlier.record.moves = 1, moves
    await earlier.save()
    earlier.disk.touch()
    folder, services = BoxFolder(path), AsyncMock(cluster=kube)
    mover = Mover(box, folder, services, Mock())
    attempt = Attempt(folder.record, Mock(), AsyncMock(), Mock(), mover.withdraw)
    return Driver(box, folder, None, services, attempt, mover, Mock(), Mock(), Mock()), services, attempt


async def test_a_disk_that_a_reset_discards_is_no_longer_offered_to_other_nodes(rig, pool, kube, tmp_path):
    await pool.node()
    box = await rig.box("stopped", "Stopped", STORED | {"memory": None}, state="Stopped")
    await kube.apply_status(box, BoxStatus(conditions=box.status.conditions), manager="boxwright-node")
    await kube.patch(box, {"spec": {"reset": {"token": "1"}}})

    async def accepted():
        found = await kube.get(Box, box.name, box.namespace)
        assert found.accepted_reset, found.status.reset
        return found

    box = await eventually_async(accepted)
    driver, _, _ = await stopped_here(kube, box, tmp_path)
    await driver.converge(box, False)
    assert not (tmp_path / "disk").exists()
    assert (await _storage(kube, box)).place == "Node"


async def test_a_box_that_cannot_arrive_backs_off_and_lends_no_disk_of_an_earlier_stay(rig, pool, kube, tmp_path):
    await pool.node()
    box = await rig.box("stopped", "Stopped", STORED, state="Stopped")
    driver, services, attempt = await stopped_here(kube, box, tmp_path, moves=2)
    services.bucket.download.side_effect = SaveError("damaged")
    with pytest.raises(SaveError):
        await driver.converge(box, False)
    assert attempt.was_costly
    with pytest.raises(Problem, match="has no usable disk"):
        await driver.copy(tmp_path / "copy", memory=False, flush=True)


async def test_an_upload_that_was_written_by_hand_inherits_no_secret(pool, kube, namespace):
    node = await pool.node()
    secret = {"name": "theirs", "key": "token"}
    settings = {"user": "7", "env": [{"name": "A", "valueFrom": {"secretKeyRef": secret}}]}
    upload = {"nodeName": node.name, "id": "0" * 32, "architecture": "amd64", "imageDigest": "sha256:" + "0" * 64}
    spec = {"upload": upload | {"settings": settings}}
    snapshot = await kube.create(Snapshot(metadata={"name": "forged", "namespace": namespace}, spec=spec))
    status = (await pool.until(snapshot, "Taking")).status
    assert (status.inherited, status.image.repository) == ({"user": "7"}, f"loaded.boxwright.local/{namespace}/amd64")
