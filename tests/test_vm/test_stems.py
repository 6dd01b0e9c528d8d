"""The first box of an image, which needs no boot."""

import asyncio

import pytest

from boxwright.crds.box import BoxSpec
from tests.support.images import Image, busybox, file
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_one_box_of_each_new_image_gets_the_stem_that_another_image_asked_for(workshop, monkeypatch):
    monkeypatch.setattr("boxwright.node.stems._QUIET_SECONDS", 1)
    host, shape = workshop.host, BoxSpec().shape
    first, second = [await workshop.add_image(Image([busybox(), [file("name", name * 50_000)]])) for name in "ab"]
    wanted = host.templates.describe(second, shape, new_disk=True)
    building = asyncio.create_task(host.stems.run())
    try:
        assert host.stems.in_place_of(host.templates.describe(first, shape, new_disk=True)) is None
        await eventually_async(lambda: not host.stems.in_use())
        assert host.stems.in_place_of(host.templates.describe(second, shape, new_disk=False)) is None
        stem = host.stems.in_place_of(wanted)
        assert host.stems.in_place_of(wanted) is None
        async with workshop.sandbox(second, template=stem) as box:
            assert await box.output("ls /sys/block; echo kept >/file") == "pmem0\nvda\nvdb"
            async with workshop.restored(await workshop.save(box, is_from_stem=True), second) as copy:
                assert await copy.output("cat /file /name") == "kept\n" + "b" * 50_000
        await eventually_async(wanted.folder.exists)
    finally:
        building.cancel()
