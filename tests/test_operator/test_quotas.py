"""The operator's half. The tests claim as a node agent would."""

import asyncio
import random

import pytest

from boxwright.crds.box import Box, BoxStatus
from boxwright.crds.image import Image
from boxwright.crds.quota import BOXES, CPU, MEMORY, Allowance, Claim, ResourceQuota
from boxwright.crds.shape import Shape
from boxwright.crds.units import MIB
from boxwright.kube import ApiError, Changed, Cluster, watch
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.quota import QuotaClaim
from tests.support.waiting import eventually_async
from tests.test_operator.conftest import APP

pytestmark = pytest.mark.usefixtures("operator")

SMALL = {"cpus": 1, "memory": 512 * MIB}


@pytest.fixture
def cap(kube, namespace):
    async def apply(hard):
        quota = ResourceQuota(metadata={"name": "team", "namespace": namespace}, spec={"hard": hard})
        quota = await kube.apply(quota, manager="test")
        await eventually_async(lambda: shows(kube, quota, lambda seen: seen.status.used.keys() >= hard.keys()))
        return quota

    return apply


async def shows(kube, obj, check):
    current = await kube.get(type(obj), obj.name, obj.namespace)
    assert check(current), current.status
    return current


async def claim(kube, box, **share):
    await kube.apply_status(box, BoxStatus(claim=Claim(**share)).replace(conditions=box.status.conditions), manager="n")


async def allowed(kube, box, cpus):
    return await eventually_async(
        lambda: shows(kube, box, lambda seen: (seen.status.allowance or Allowance(cpus=99)).cpus == cpus)
    )


@pytest.mark.parametrize("hard", [{BOXES: "3"}, {CPU: "3"}, {MEMORY: "2000Mi"}])
async def test_of_many_at_once_only_as_many_as_fit_are_placed(kube, pool, cap, namespace, hard):
    await pool.node()
    quota = await cap(hard)
    await asyncio.gather(*(pool.box(f"box-{number}") for number in range(8)))

    async def split(waiting):
        boxes = await kube.list(Box, namespace)
        reasons = sorted(ready.reason for box in boxes if (ready := box.status.condition("Ready")))
        assert reasons == ["OverQuota"] * waiting + ["Placed"] * 3
        return sorted(boxes, key=lambda box: box.status.node_name is None)

    placed, *_, waiting = await eventually_async(lambda: split(5))
    (resource,) = hard
    assert f"The ResourceQuota team caps {resource}" in waiting.status.condition("Ready").message
    assert waiting.status.holds("Reconciling")
    used = {resource: "1536Mi" if resource == MEMORY else "3"}
    await eventually_async(lambda: shows(kube, quota, lambda seen: seen.status.used == used))
    await kube.delete(placed)
    await eventually_async(lambda: split(4))


async def test_room_follows_the_claims(kube, pool, cap):
    await pool.node()
    quota = await cap({CPU: "2"})
    first = await pool.until(await pool.box("first"), "Placed")
    second = await pool.until(await pool.box("second"), "Placed")
    await pool.until(await pool.box("stopped", state="Stopped"), "Placed")

    await claim(kube, first, **SMALL | {"cpus": 2})
    assert "needs 2" in (await allowed(kube, first, 0)).status.allowance.refusal
    await claim(kube, second, **SMALL | {"cpus": 2})  # Neither keeps its half, so one of them goes on.
    await allowed(kube, second, 2)
    await claim(kube, second)
    await allowed(kube, first, 2)

    await kube.delete(quota)
    await allowed(kube, first, 99)


async def test_a_new_cap_counts_what_runs_and_stops_none_of_it(kube, pool, cap):
    await pool.node()
    old = await pool.until(await pool.box("old", resources={"cpus": 2}), "Placed")
    await cap({CPU: "1"})
    await allowed(kube, old, 2)
    await claim(kube, old, **SMALL | {"cpus": 3}, predates_quota=True)
    await allowed(kube, old, 3)
    new = await pool.until(await pool.box("new"), "OverQuota")
    await cap({CPU: "4"})
    await pool.until(new, "Placed")


async def test_a_node_cannot_raise_an_allowance(control_plane, kube, pool, cap):
    node = await pool.node()
    await cap({CPU: "1"})
    box = await pool.until(await pool.box(), "Placed")
    async with await Cluster.connect(control_plane.kubeconfig_for("boxwright-node", node=node.name)) as agent:
        with pytest.raises(ApiError, match="a node agent may not"):
            await agent.apply_status(box, BoxStatus(allowance=Allowance(cpus=9)), manager="n")


def test_a_misspelt_cap_is_refused_and_other_quotas_are_left_alone(control_plane, namespace):
    def create(**spec):
        body = {"metadata": {"generateName": "a-"}, "spec": spec}
        return control_plane.api.http.post(f"/api/v1/namespaces/{namespace}/resourcequotas", json=body)

    for name in ("boxwright.dev/cpus", "requests.boxwright.dev/cpu"):
        assert "boxes are capped by" in create(hard={name: "1"}).text
    assert "scopes select pods" in create(hard={CPU: "1"}, scopes=["BestEffort"]).text
    assert create().is_success
    assert create(hard={"requests.cpu": "500m", "count/boxes.boxwright.dev": "3"}).is_success


async def test_boxes_that_start_and_rest_at_random_never_pass_the_cap_and_all_get_their_turn(
    kube, pool, cap, namespace
):
    """With the node's real half, and a watch that trails."""
    await pool.node()
    names, chance, running = "abcde", random.Random(6), {}
    for name in names:
        await pool.until(await pool.box(name, state="Stopped"), "Placed")
    await cap({CPU: "3"})
    news = {name: asyncio.Event() for name in names}
    claims = {
        name: QuotaClaim(
            kube, await allowed(kube, Box(metadata={"name": name, "namespace": namespace}), 0), news[name].set
        )
        for name in names
    }

    async def follow():
        async for event in watch(kube, Box, namespace):
            if isinstance(event, Changed):
                asyncio.get_running_loop().call_later(chance.random() / 20, claims[event.obj.name].see, event.obj)

    async def live(name):
        for _ in range(10):
            shape = Shape(chance.randint(1, 3), MIB, 0)
            while name not in running:
                news[name].clear()
                try:
                    await claims[name].take(shape)
                    running[name] = shape.cpus
                except Problem:
                    await news[name].wait()
            assert sum(running.values()) <= 3
            claims[name].hold(shape, is_trying=False)
            await asyncio.sleep(chance.random() / 30)
            del running[name]
            claims[name].hold(None, is_trying=False)
            await asyncio.sleep(chance.choice([0, 0.001, 0.01, 0.03]))

    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        helpers = [tasks.create_task(work) for work in (follow(), *(claim.run() for claim in claims.values()))]
        await asyncio.gather(*map(live, names))
        for helper in helpers:
            helper.cancel()


async def test_kubernetes_own_count_of_boxes_works_beside_the_caps(pool, cap):
    await pool.node()
    await cap({"count/boxes.boxwright.dev": "1", CPU: "1"})
    await pool.until(await pool.box("one"), "Placed")
    with pytest.raises(ApiError, match="exceeded quota"):
        await pool.box("two")


async def test_a_box_counts_and_is_placed_as_the_least_size_of_its_image(kube, pool, cap, namespace):
    spec = {"reference": APP, "minSize": "medium"}
    await kube.create(Image(metadata={"name": "app", "namespace": namespace}, spec=spec))
    node = await pool.node(cpus=1)
    await cap({CPU: "3"})
    box = await pool.until(await pool.box(imageRef={"name": "app"}, resources={"memory": "1Gi"}), "InsufficientCPU")
    await pool.report(node)
    assert (await pool.until(box, "Placed")).spec.shape == Shape(cpus=2, memory=1024 * MIB, disk=16384 * MIB)
    await pool.until(await pool.box("second", imageRef={"name": "app"}), "OverQuota")
