import asyncio

import pytest
import yaml

from boxwright.crds.box import Box, BoxStatus, ExecStatus
from boxwright.crds.core import Event, Lease
from boxwright.crds.node_report import NodeReport
from boxwright.crds.resource import condition
from boxwright.kube import ApiError, Cluster, ConflictError, Events, KubeError, UnreachableError
from tests.support.waiting import eventually_async


def finished(name, output):
    return ExecStatus(name=name, state="Finished", exit_code=0, stdout=output, stderr=output)


async def test_an_object_is_created_read_listed_and_deleted(kube, create_box, namespace):
    box = await create_box(command=[], resources={"memory": "1G"})

    assert (box.spec.command, box.spec.resources.memory) == ([], 10**9)
    assert await kube.get(Box, "box", namespace) == box
    assert await kube.list(Box, namespace) == [box]
    assert box.uid in await kube.uids(Box, since=int(box.metadata.resource_version))
    with pytest.raises(ConflictError, match="already exists"):
        await create_box()

    await kube.delete(box)
    assert await kube.get(Box, "box", namespace) is None


async def test_names_and_selector_values_stay_text(kube, create_box, namespace):
    await create_box()

    assert await kube.get(Box, "box?watch=true", namespace) is None
    assert await kube.list(Box, namespace, fields={"metadata.name": "box,metadata.name=box"}) == []
    assert len(await kube.list(Box, namespace, fields={"metadata.name": "box"})) == 1


async def test_no_write_reaches_a_later_object_of_the_same_name(kube, create_box, namespace):
    first = await create_box()
    await kube.delete(first)
    assert await kube.apply_status(first, BoxStatus(vmm="x"), manager="test") is None
    second = await create_box()

    assert await kube.apply_status(first, BoxStatus(vmm="x"), manager="test") is None
    assert await kube.patch(first, {"metadata": {"labels": {"a": "b"}}}) is None
    assert await kube.add_finalizer(first, "example.com/test") is None
    await kube.delete(first)
    assert await kube.get(Box, "box", namespace) == second


async def test_only_a_guarded_write_minds_a_change_since_the_read(kube, create_box):
    stale = await create_box()
    await kube.patch(stale, {"spec": {"state": "Stopped"}})

    with pytest.raises(ConflictError):
        await kube.apply_status(stale, BoxStatus(vmm="x"), manager="test", guard=True)
    written = await kube.apply_status(stale, BoxStatus(vmm="x"), manager="test")
    assert (written.spec.state, written.status.vmm) == ("Stopped", "x")


async def test_managers_keep_each_others_fields_and_lose_their_own(kube, create_box):
    box = await create_box()
    box = await kube.apply_status(box, BoxStatus(id="1", conditions=[condition("A", True, "X")]), manager="one")
    box = await kube.apply_status(box, BoxStatus(vmm="v", conditions=[condition("B", True, "X")]), manager="two")
    assert {entry.type for entry in box.status.conditions} == {"A", "B"}

    box = await kube.apply_status(box, BoxStatus(phase="Stopped"), manager="two")
    assert (box.status.id, box.status.vmm, box.status.phase) == ("1", None, "Stopped")
    assert [entry.type for entry in box.status.conditions] == ["A"]


async def test_any_text_survives_an_apply(kube, create_box):
    text = "".join(map(chr, [*range(0x300), 0x2028, 0x2029, 0xFEFF, 0xFFFD, 0xFFFE, 0xFFFF, 0x1F600, 0x10FFFF]))

    box = await kube.apply_status(await create_box(), BoxStatus(execs=[finished("a", text)]), manager="test")

    assert box.status.execs[0].stdout == text


@pytest.mark.parametrize("character", ["\0", "<", "x"])
async def test_the_largest_status_fits_beside_the_largest_files(kube, create_box, character):
    box = await create_box(files=[{"path": "/big", "content": "x" * 512 * 1024}])
    results = [finished(f"e{index}", character * 4096) for index in range(128)]

    stored = (await kube.apply_status(box, BoxStatus(execs=results), manager="test")).status.execs

    assert stored[-1] == results[-1]
    assert stored[0] == results[0].replace(stdout="", stderr="", truncated=True)


async def test_finalizers_come_and_go_without_disturbing_others(kube, create_box, namespace):
    stale = await create_box()
    await asyncio.gather(*(kube.add_finalizer(stale, f"example.com/{name}") for name in "aba"))
    await kube.delete(stale)

    held = await kube.add_finalizer(stale, "example.com/late")
    assert sorted(held.metadata.finalizers) == ["example.com/a", "example.com/b"]
    assert (await kube.remove_finalizer(stale, "example.com/a")).metadata.finalizers == ["example.com/b"]
    await kube.remove_finalizer(stale, "example.com/b")
    assert await kube.get(Box, "box", namespace) is None


async def test_a_lease_is_created_and_renewed_by_the_same_call(kube, namespace):
    report = NodeReport(architecture="amd64", vmm="qemu", budget={"cpus": 1, "memory": 2, "disk": 3})
    first = await kube.apply(report.lease("n", namespace), manager="test")
    await kube.apply(report.lease("n", namespace), manager="test")

    renewed = await kube.get(Lease, "node-n", namespace)
    assert renewed.spec.renew_time > first.spec.renew_time
    assert NodeReport.from_lease(renewed) == report


async def test_events_are_posted_and_a_flood_is_dropped(kube, create_box, namespace):
    box = await create_box("a" * 199 + "." + "b" * 53)
    events = Events(kube, "test", delay=0)
    events.warning(box, "First", "x" * 5000)
    for _ in range(1100):
        events.normal(box, "Flood", "")
    poster = asyncio.create_task(events.run())

    (event,) = await eventually_async(lambda: kube.list(Event, namespace, fields={"reason": "First"}))
    poster.cancel()
    assert (event.type, event.involved_object.uid, len(event.message)) == ("Warning", box.uid, 1024)


async def test_a_refusal_carries_the_servers_words(control_plane, namespace):
    async with await Cluster.connect(control_plane.kubeconfig_for("default", "default")) as stranger:
        with pytest.raises(ApiError, match="cannot list resource") as refusal:
            await stranger.list(Box, namespace)
    assert refusal.value.status == 403


async def test_a_missing_cluster_is_named(control_plane, tmp_path, unused_tcp_port):
    with pytest.raises(KubeError, match="absent"):
        await Cluster.connect(tmp_path / "absent")

    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{unused_tcp_port}"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    async with await Cluster.connect(tmp_path / "config") as nowhere:
        with pytest.raises(UnreachableError, match=server):
            await nowhere.list(Box)
