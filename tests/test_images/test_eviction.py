import os

import pytest

from boxwright.node.images import ImageStore
from tests.support.images import Image, file
from tests.test_images.conftest import source_of

MIB = 1 << 20


@pytest.fixture
async def cache(store, publish):
    """From least to most recently used: old/a, old/b, old, new, new/a. Each template takes 1 MiB."""
    folders, images = {}, {}
    for name in ("old", "new"):
        images[name] = publish(Image([[file(name)]]), name=name)
        folders[name] = (await store.ensure(images[name], source_of(images[name]))).folder
    await store.settle()
    for name in ("old/a", "old/b", "new/a"):
        folders[name] = folders[name[:3]] / "templates" / name[4:]
        folders[name].mkdir(parents=True)
        with (folders[name] / "memory").open("wb") as memory:
            memory.write(bytes(MIB))
            memory.truncate(1 << 32)  # Holes cost nothing.
    for moment, name in enumerate(["old/a", "old/b", "old", "new", "new/a"]):
        os.utime(folders[name], (moment, moment))

    class Cache:
        def __init__(self):
            self.folders, self.images = folders, images

        def open(self, budget):
            self.store = ImageStore(folders["old"].parent, int(budget * MIB), lambda: None)
            return self.store

        def left(self):
            return {name for name, folder in folders.items() if folder.exists()}

    return Cache()


@pytest.mark.parametrize(
    ("budget", "in_use", "left"),
    [
        (3.5, [], {"old/a", "old/b", "old", "new", "new/a"}),
        (2.5, [], {"old/b", "old", "new", "new/a"}),
        (2.5, ["old/a"], {"old/a", "old", "new", "new/a"}),
        (0.5, [], {"new"}),
        (0, ["old/b"], {"old/b", "old"}),
        (0, ["old"], {"old"}),
        (0, [], set()),
    ],
)
async def test_the_least_recently_used_go_until_the_rest_fit(cache, budget, in_use, left):
    store = cache.open(budget)
    await store.evict(lambda: {cache.folders[name] for name in in_use})
    assert cache.left() == left
    assert {name for name, image in cache.images.items() if store.get(image)} == left & {"old", "new"}
    assert len(os.listdir(cache.folders["old"].parent)) == len(store.reports())


async def test_a_pin_or_an_unfinished_template_keeps_an_image(cache):
    store = cache.open(0)
    (cache.folders["old"] / "templates/.building").mkdir()
    with store.pin(cache.images["new"]):
        await store.evict(set)
    assert cache.left() == {"old", "new"}
    assert (cache.folders["old"] / "templates/.building").exists()


async def test_an_evicted_image_is_pulled_again(cache):
    store, image = cache.open(0), cache.images["old"]
    await store.evict(set)
    assert (await store.ensure(image, source_of(image))).disk.exists()
    await store.settle()
