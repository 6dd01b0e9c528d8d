import asyncio

from boxwright.crds.box import Box
from boxwright.kube import Cluster
from boxwright.operator.feed import Feed
from boxwright.operator.view import Store, View
from tests.support.waiting import eventually_async
from tests.test_kube.stalling_proxy import stalling_proxy


def box(uid, version):
    return Box(metadata={"name": "a", "namespace": "n", "uid": uid, "resourceVersion": str(version)})


def test_a_store_never_goes_back_in_time():
    store, changes = Store(Box), []
    store.subscribe(lambda old, new: changes.append((old, new)))
    first, second = box("first", 10), box("second", 12)

    store.put(first)
    store.put(box("first", 9))
    store.put(second)
    store.remove(first.key, first.uid)
    store.remove(second.key, second.uid)
    store.wrote(box("second", 13))

    assert changes == [(None, first), (first, None), (None, second), (second, None)]


async def test_kopfs_watch_recovers_from_a_silent_connection(control_plane, pool, tmp_path):
    view = View()
    async with stalling_proxy(control_plane, tmp_path) as proxy, await Cluster.connect(proxy.kubeconfig) as proxied:
        kopf = asyncio.create_task(Feed(proxied, view, "boxwright-system", 2).run_kopf(lambda: asyncio.sleep(0)))
        before = await pool.box("before")
        await eventually_async(lambda: view.boxes.get(before.key))

        proxy.stall()
        after = await pool.box("after")

        await eventually_async(lambda: view.boxes.get(after.key))
        kopf.cancel()
        await asyncio.wait([kopf])


async def test_a_deletion_that_kopf_never_saw_is_noticed(kube, pool):
    view = View()
    kept, deleted = await pool.box("kept"), await pool.box("deleted")
    feed = Feed(kube, view, "boxwright-system", 1)
    following = asyncio.create_task(feed.follow())
    await feed.filled.wait()
    assert view.boxes.get(deleted.key)

    await kube.delete(deleted)

    await eventually_async(lambda: not view.boxes.get(deleted.key))
    assert view.boxes.get(kept.key)
    following.cancel()
    await asyncio.wait([following])
