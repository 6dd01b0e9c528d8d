import asyncio

from boxwright.crds.box import Box
from boxwright.gateway.boxes import directory
from tests.support.waiting import eventually_async


async def test_a_wait_that_begins_after_the_watch_told_of_the_end_needs_no_timer(kube, namespace, monkeypatch):
    monkeypatch.setattr(directory, "_DOUBT_SECONDS", 3600)
    boxes = directory.Directory(kube)
    following = asyncio.create_task(boxes.run())
    try:
        box = await kube.create(Box(metadata={"name": "brief", "namespace": namespace}, spec={"state": "Stopped"}))
        await eventually_async(lambda: boxes.seen(namespace, "brief"))
        await kube.delete(box)
        await eventually_async(lambda: not boxes.seen(namespace, "brief"))
        async with asyncio.timeout(60):
            assert await boxes.wait(box, lambda _: False, 3600) is None
    finally:
        following.cancel()
        await asyncio.wait([following])
