"""Snapshots, and boxes that start from one or from another box. The tests play the node."""

import base64

import pytest

from boxwright.crds.box import EXECS_FINISHED, Box, BoxStatus
from boxwright.crds.core import Secret
from boxwright.crds.own_secrets import ONLY_BOX_ANNOTATION, own_secret_name
from boxwright.crds.quota import CPU, ResourceQuota
from boxwright.crds.resource import condition, now, ready, reconciling, stalled
from boxwright.crds.snapshot import SnapshotStatus
from boxwright.crds.units import GIB
from boxwright.operator.boxes.ledger import Usage
from boxwright.operator.boxes.placed import _image_of_disk
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.usefixtures("operator")

CLOSED = {"egress": {"mode": "None"}}


@pytest.fixture
def report(pool, kube):
    async def report(box, phase="Running", reason=None):
        generation = box.metadata.generation
        status = BoxStatus(
            phase=phase, started_at=now(), conditions=ready(reason or phase), observed_generation=generation
        )
        return await kube.apply_status(box, status, manager="node")

    return report


@pytest.fixture
def running(pool, report):
    async def running(name="box", **spec):
        return await report(await pool.until(await pool.box(name, **spec), "Placed"))

    return running


async def taken(pool, kube, snapshot, size="1Mi"):
    status = SnapshotStatus(conditions=ready("Taken"), size=size)
    return await kube.apply_status(await pool.until(snapshot, "Taking"), status, manager="node")


def secret_entry(env, name):
    return {"env": env, "secretKeyRef": {"name": name, "key": "value"}, "hosts": ["a.test"]}


async def test_a_snapshot_and_a_box_from_it_each_wait_for_their_source(pool, kube, report):
    await pool.node("a")
    copy = await pool.until(await pool.copy(snapshotRef={"name": "snapshot"}), "SnapshotNotFound")
    snapshot = await pool.until(await pool.snapshot("box"), "BoxNotFound")
    await pool.until(copy, "SnapshotNotReady")
    secrets = [secret_entry("SHARED", "shared"), secret_entry("OWN", own_secret_name("box", "1"))]
    box = await pool.until(await pool.box(size="medium", network=CLOSED, secrets=secrets), "Placed")
    await pool.until(snapshot, "BoxNotStarted")
    await pool.node("b")  # Emptier, but without the snapshot.

    await report(box)
    snapshot = await taken(pool, kube, snapshot)
    copy = await pool.until(copy, "Placed")

    assert (snapshot.status.box_uid, copy.status.origin.snapshot.uid) == (box.uid, snapshot.uid)
    assert (copy.status.node_name, copy.status.image) == (box.status.node_name, box.status.image)
    assert (copy.spec.size, copy.spec.network.egress.mode) == ("medium", "None")
    assert [entry.env for entry in copy.spec.secrets] == ["SHARED"]


async def test_a_copy_says_why_its_source_will_not_do(pool, kube, running, report):
    node = await pool.node()
    box = await running(size="medium")
    failing = await pool.until(await pool.snapshot("box", "failed"), "Taking")
    await kube.apply_status(failing, SnapshotStatus(conditions=stalled("DiskFull", "no space")), manager="node")
    await taken(pool, kube, await pool.snapshot("box"))

    failed = await pool.until(await pool.copy("a", snapshotRef={"name": "failed"}), "SnapshotFailed")
    assert "no space" in failed.status.condition("Stalled").message
    await pool.until(await pool.copy("b", forkRef={"name": "box"}, resources={"disk": "8Gi"}), "DiskTooSmall")
    await pool.until(await pool.copy("c", forkRef={"name": "none"}), "ParentNotFound")
    await report(box, "Stopped")
    await pool.until(await pool.copy("d", forkRef={"name": "box"}), "ParentNotRunning")
    await kube.delete(node)
    await pool.until(await pool.copy("e", snapshotRef={"name": "snapshot"}), "NodeGone")


async def test_forks_count_with_their_parents_shape_and_wait_for_the_disk_that_saves_take(pool, running, report):
    node = await pool.node(memory=3 * GIB, disk=30 * GIB)
    parent = await running(size="medium")

    fork = await pool.until(await pool.copy(forkRef={"name": "box"}), "InsufficientMemory")
    await report(parent, "Paused", "Idle")
    await pool.until(fork, "InsufficientDisk")
    await pool.report(node, memory=3 * GIB, disk=40 * GIB)

    assert (await pool.until(fork, "Placed")).status.origin.parent.uid == parent.uid


@pytest.mark.parametrize(
    ("state", "phase", "conditions", "is_current", "holds_memory"),
    [
        ("Paused", "Running", reconciling("Pausing"), True, True),
        ("Paused", "Pending", reconciling("Starting"), True, True),
        ("Paused", "Paused", ready("Paused"), False, False),
        ("Running", "Paused", ready("Idle"), True, False),
        ("Running", "Paused", stalled("MemoryNotRestorable"), True, False),
        ("Running", "Paused", ready("Paused"), False, True),
        ("Running", "Paused", reconciling("NoRoom"), True, True),
    ],
)
def test_a_box_holds_memory_until_it_has_paused_and_while_it_resumes(
    state, phase, conditions, is_current, holds_memory
):
    status = {"phase": phase, "conditions": conditions, "observedGeneration": 2 if is_current else 1}
    usage = Usage.of(Box(metadata={"generation": 2}, spec={"state": state}, status=status))
    assert (usage.memory > 0, usage.disk) == (holds_memory, 4 * GIB)


async def test_a_fork_gets_copies_of_its_parents_own_secrets_and_of_no_other(pool, kube, running, namespace):
    await pool.node()
    own, foreign = own_secret_name("box", "1"), own_secret_name("box", "2")
    parent = await running(secrets=[secret_entry("OWN", own), secret_entry("FOREIGN", foreign)])
    for name, uid in ((own, parent.uid), (foreign, "an-earlier-box")):
        annotations = {ONLY_BOX_ANNOTATION: uid, "boxwright.dev/hosts": "a.test"}
        metadata = {"name": name, "namespace": namespace, "annotations": annotations}
        await kube.create(Secret(metadata=metadata, data={"value": base64.b64encode(b"dummy")}))

    fork = await pool.until(await pool.copy(forkRef={"name": "box"}), "Placed")

    copied, kept = (entry.secret_key_ref.name for entry in fork.spec.secrets)
    secret = await kube.get(Secret, copied, namespace)
    assert (secret.data, kept) == ({"value": b"dummy"}, foreign)
    assert secret.metadata.annotations == {ONLY_BOX_ANNOTATION: fork.uid, "boxwright.dev/hosts": "a.test"}


async def test_a_rollback_is_accepted_once_its_snapshot_is_ready_on_the_boxs_node(pool, kube, running, report):
    await pool.node("a")
    await running()
    fork = await report(await pool.until(await pool.copy(forkRef={"name": "box"}), "Placed"))
    await pool.node("b")
    await running("far")
    await taken(pool, kube, await pool.snapshot("far", "far"))

    async def reset_status(check):
        async def read():
            current = await kube.get(Box, fork.name, fork.namespace)
            return current if current.status.reset and check(current.status.reset) else None

        return await eventually_async(read)

    for name, why in (("far", "is kept on"), ("snapshot", "no Snapshot")):
        await kube.patch(fork, {"spec": {"reset": {"token": "1", "snapshotRef": {"name": name}}}})
        assert (await reset_status(lambda reset, why=why: why in (reset.error or ""))).awaits_reset
    snapshot = await taken(pool, kube, await pool.snapshot("box"))
    rolled = await reset_status(lambda reset: reset.token == "1")

    assert (rolled.status.reset.snapshot.uid, rolled.status.reset.error) == (snapshot.uid, None)
    assert rolled.status.origin == fork.status.origin


async def test_a_withdrawn_rollback_gives_back_the_image_of_the_disk_and_no_other(pool, kube, running):
    await pool.node()
    box = await running()
    own = box.status.image
    other = own.replace(manifest_digest="sha256:" + "1" * 64)
    snapshot = await taken(pool, kube, await pool.snapshot("box"))
    await kube.apply_status(snapshot, snapshot.status.replace(image=other), manager="node")

    async def with_image(image):
        current = await kube.get(Box, box.name, box.namespace)
        return current if current.status.image == image else None

    await kube.patch(box, {"spec": {"reset": {"token": "1", "snapshotRef": {"name": "snapshot"}}}})
    await eventually_async(lambda: with_image(other))
    generation = (await kube.patch(box, {"spec": {"reset": None}})).metadata.generation
    await kube.apply_status(
        box, BoxStatus(observed_generation=generation, disk_image=own.manifest_digest), manager="node"
    )
    back = await eventually_async(lambda: with_image(own))

    assert back.status.reset.token == "1"
    for digest, seen in (("sha256:" + "2" * 64, generation), (other.manifest_digest, generation - 1)):
        assert (
            _image_of_disk(back.replace(status=back.status.replace(disk_image=digest, observed_generation=seen))) == own
        )


async def test_a_snapshot_waits_for_an_exec_that_the_node_has_yet_to_see(pool, kube, running):
    await pool.node()
    box = await running()
    finished = [*ready("Running"), condition(EXECS_FINISHED, True, "Finished")]
    await kube.apply_status(box, box.status.replace(conditions=finished), manager="node")
    await kube.patch(box, {"spec": {"execs": [{"name": "new", "command": ["true"]}]}})
    await pool.until(await pool.box("later"), "Placed")  # So the operator has seen the edit.
    await pool.until(await pool.snapshot("box"), "ExecsRunning")


async def test_a_guarded_delete_spares_a_box_that_was_renewed_meanwhile(pool, kube):
    seen = await pool.box()
    await kube.patch(seen, {"spec": {"lifecycle": {"renewToken": "1"}}})
    await kube.delete(seen, guard=True)
    assert await kube.get(Box, seen.name, seen.namespace)


def test_closing_the_way_into_a_copy_does_not_open_the_way_out():
    box = Box(
        spec={"network": {"ingress": {"mode": "Disabled"}}}, status={"origin": {"inherited": {"network": CLOSED}}}
    )
    assert (box.spec.network.egress.mode, box.spec.network.ingress.mode) == ("None", "Disabled")


async def test_under_a_quota_a_fork_still_needs_room_for_the_size_that_it_inherits(pool, kube, namespace, running):
    await kube.create(ResourceQuota(metadata={"name": "team", "namespace": namespace}, spec={"hard": {CPU: "100"}}))
    await pool.node(cpus=3)
    await running(size="medium")
    await pool.until(await pool.copy(forkRef={"name": "box"}), "InsufficientCPU")
