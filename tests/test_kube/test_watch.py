import asyncio
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from boxwright.crds.box import Box, BoxSpec, BoxStatus
from boxwright.kube import Changed, Cluster, Deleted, Synced, watch
from boxwright.kube.cluster import path_of
from tests.test_kube.stalling_proxy import stalling_proxy


async def test_what_exists_comes_first_and_then_each_change(kube, create_box, namespace):
    old = await create_box("old")
    async with aclosing(watch(kube, Box, namespace)) as events:
        assert [await anext(events), await anext(events)] == [Changed(old), Synced()]

        big = await create_box("big", files=[{"path": "/a", "content": "x" * 500_000}])
        await kube.delete(old)
        assert [await anext(events), await anext(events)] == [Changed(big), Deleted(old)]


async def test_a_field_selector_narrows_it(kube, create_box, namespace):
    async with aclosing(watch(kube, Box, namespace, fields={"status.nodeName": "mine"})) as events:
        assert await anext(events) == Synced()
        await kube.apply_status(await create_box("theirs"), BoxStatus(node_name="other"), manager="test")
        mine = await kube.apply_status(await create_box("mine"), BoxStatus(node_name="mine"), manager="test")

        assert await anext(events) == Changed(mine)


async def test_a_stalled_connection_is_replaced(control_plane, create_box, namespace, tmp_path):
    async with (
        stalling_proxy(control_plane, tmp_path) as proxy,
        await Cluster.connect(proxy.kubeconfig) as proxied,
        aclosing(watch(proxied, Box, namespace, seconds=1)) as events,
    ):
        assert await anext(events) == Synced()
        before = await create_box("before")
        assert await anext(events) == Changed(before)

        proxy.stall()
        after = await create_box("after")
        assert await anext(events) == Changed(after)


async def test_a_new_list_reports_exactly_what_was_missed(kube, create_box, namespace, monkeypatch):
    await create_box("kept")
    reused = await create_box("reused")
    lines = kube.connection.lines

    @asynccontextmanager
    async def too_far_behind(path, query, seconds):
        monkeypatch.undo()
        async with lines(path, query | {"resourceVersion": "1"}, seconds) as stream:
            yield stream

    monkeypatch.setattr(kube.connection, "lines", too_far_behind)
    async with aclosing(watch(kube, Box, namespace)) as events:
        while await anext(events) != Synced():
            pass
        await kube.delete(reused)
        namesake = await create_box("reused")
        assert [await anext(events), await anext(events)] == [Deleted(reused), Changed(namesake)]

        later = await create_box("later")
        assert await anext(events) == Changed(later)


async def test_an_unreadable_object_does_not_hold_up_the_rest(kube, create_box, namespace, caplog):
    class OlderSpec(BoxSpec):
        image: None = None

    class OlderBox(Box):
        spec: OlderSpec

    await create_box("a", image="registry.test/app")
    await create_box("b")
    async with aclosing(watch(kube, OlderBox, namespace)) as events:
        assert (await anext(events)).obj.name == "b"
    assert "Ignoring Box a" in caplog.text


async def test_an_object_that_this_version_cannot_read_is_not_taken_for_gone(kube, create_box, namespace):
    class OlderBox(Box):
        spec: dict[str, str]

    box = await create_box("newer")
    async with aclosing(watch(kube, OlderBox, namespace)) as events:
        assert await anext(events) == Synced(frozenset({box.uid}))


async def test_no_call_waits_behind_open_watches(kube, create_box, namespace):
    query = {"watch": "true", "timeoutSeconds": "3600"}
    async with AsyncExitStack() as watches, asyncio.timeout(120):
        for _ in range(110):
            await watches.enter_async_context(kube.connection.lines(path_of(Box, namespace), query, 3600))
        assert (await create_box("served")).name == "served"
