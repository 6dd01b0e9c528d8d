"""Sharing, failing, cancelling and surviving a restart."""

import asyncio
import contextlib
import json
import os
import random
from pathlib import Path

import pytest

from boxwright.crds.box import ResolvedImage
from boxwright.crds.image_source import ImageSource
from boxwright.node.images import ImageStore, download, limits
from boxwright.registry.errors import Reason, RegistryError
from tests.support.images import Image, file, hard_link, write_layout
from tests.support.waiting import eventually_async
from tests.test_images.conftest import source_of


def noise(size):
    return [file("noise", random.Random(size).randbytes(size))]


def downloads(registry, repository):
    return [line for line in registry.requests() if line.startswith(f"GET /v2/{repository}/blobs/")]


def processes_that_mention(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [command] if text.encode() in (command := path.read_bytes()) else []
    return found


@contextlib.asynccontextmanager
async def stalling_proxy(registry, after):
    """Passes on the first `after` bytes of each connection's answers, and then goes quiet."""
    tasks = set()

    async def pipe(reader, writer, allowance):
        with contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data[:allowance])
                if (allowance := allowance - len(data)) < 0:
                    await asyncio.Future()

    async def serve(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection(*registry.host.split(":"))
        tasks.add(asyncio.create_task(pipe(reader, upstream_writer, 1 << 60)))
        tasks.add(asyncio.create_task(pipe(upstream_reader, writer, after)))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def from_layout(layout):
    async def source():
        return ImageSource(layout=layout.folder)

    image = ResolvedImage(reference="x", repository="local.test/x", digest=layout.digest, manifest_digest=layout.digest)
    return image, source


async def test_simultaneous_requests_share_one_pull_and_later_ones_need_no_source(store, publish, registry):
    image = publish(Image([noise(1000)]), name="shared")
    first, *others = await asyncio.gather(*(store.ensure(image, source_of(image)) for _ in range(10)))
    assert others == [first] * 9
    assert len(downloads(registry, "shared")) == 2  # The config and the layer.
    assert await store.ensure(image, None) == store.get(image) == first
    await store.settle()
    assert list(first.folder.parent.iterdir()) == [first.folder]


async def test_a_bad_login_fails_only_those_who_gave_it(store, publish):
    image = publish(Image([noise(10)]))
    bad, good = await asyncio.gather(
        store.ensure(image, source_of(image, password="wrong-password")),
        store.ensure(image, source_of(image)),
        return_exceptions=True,
    )
    assert bad.reason is Reason.UNAUTHORIZED
    assert "wrong-password" not in bad.message
    assert good.disk.exists()


async def test_progress_is_reported_and_the_last_waiter_takes_the_pull_with_it(tmp_path, publish, registry):
    seen = []
    store = ImageStore(tmp_path / "store", 1 << 40, lambda: seen.append(store.reports()))
    image = publish(Image([noise(4_000_000)]))
    async with stalling_proxy(registry, after=1_000_000) as host:
        first, second = (asyncio.create_task(store.ensure(image, source_of(image, host=host))) for _ in range(2))
        await eventually_async(lambda: seen and seen[-1][0].bytes_done > 500_000)
        assert seen[-1][0].bytes_done < 4_000_000 < seen[-1][0].bytes_total
        first.cancel()
        await asyncio.wait([first])
        [command] = processes_that_mention(f"docker://{host}/")
        assert b"s3cret" not in command
        second.cancel()
        await asyncio.wait([second])
        assert processes_that_mention(f"docker://{host}/") == []
    assert seen[-1] == []
    assert list((tmp_path / "store").iterdir()) == []


async def test_a_quiet_download_is_given_up_and_a_dead_mirror_is_skipped(store, publish, registry, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.1)
    image = publish(Image([noise(400_000)]))
    async with stalling_proxy(registry, after=100_000) as host:
        with pytest.raises(RegistryError, match="nothing arrived"):
            await store.ensure(image, source_of(image, host=host))
    monkeypatch.undo()

    async def both():
        return ImageSource(endpoints=[*(await source_of(image, host=host)()).endpoints, *direct.endpoints])

    direct = await source_of(image)()
    assert (await store.ensure(image, both)).disk.exists()


async def test_a_new_version_reuses_layers_of_its_own_repository_only(store, publish, registry):
    common = noise(5000)
    for name, top in (("versions", "one"), ("versions", "two"), ("stranger", "two")):
        image = publish(Image([common, [file(top)]]), name=name)
        await store.ensure(image, source_of(image))
    assert len(downloads(registry, "versions")) == 3 + 2
    assert len(downloads(registry, "stranger")) == 3
    assert len(store.reports()) == 3


async def test_a_restart_keeps_images_and_sweeps_what_was_unfinished(store, tmp_path):
    image, source = from_layout(write_layout(tmp_path / "layout", Image([noise(10)], cmd=["run"])))
    stored = await store.ensure(image, source)
    await store.settle()
    for leftover in (stored.folder.parent / ".half/rootfs", stored.folder / "templates/.half"):
        leftover.mkdir(parents=True)
    (stored.folder / "templates/whole").mkdir()
    restarted = ImageStore(stored.folder.parent, 1 << 40, lambda: None)
    assert restarted.get(image) == stored
    assert restarted.reports() == store.reports()
    assert os.listdir(stored.folder.parent) == [stored.folder.name]
    assert os.listdir(stored.folder / "templates") == ["whole"]


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
async def test_a_decompression_bomb_is_refused(store, tmp_path, monkeypatch, compression):
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 1 << 20)
    layout = write_layout(tmp_path / "layout", Image([[file("zeros", bytes(8 << 20))]], compression=compression))
    with pytest.raises(RegistryError, match="larger than the limit of 1 MiB"):
        await store.ensure(*from_layout(layout))
    assert list((tmp_path / "store").iterdir()) == []


async def test_unpacking_is_stopped_while_it_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_BYTES", 1 << 20)
    (tmp_path / "grown").write_bytes(bytes(2 << 20))
    with pytest.raises(RegistryError, match="larger than the limit"):
        await limits.supervised(asyncio.Event().wait(), limits.watch_size(tmp_path))


async def test_a_pull_leaves_room_on_the_disk(store, publish, monkeypatch):
    monkeypatch.setattr(limits, "DISK_RESERVE_BYTES", 1 << 60)
    image = publish(Image([noise(10)]))
    with pytest.raises(RegistryError, match="no room"):
        await store.ensure(image, source_of(image))


async def test_a_broken_layer_is_reported_while_the_image_is_pinned(store, tmp_path):
    image, source = from_layout(write_layout(tmp_path / "layout", Image([[hard_link("dangling", "missing")]])))
    with store.pin(image):
        with pytest.raises(RegistryError, match=r"does not unpack.*dangling") as caught:
            await store.ensure(image, source)
        assert caught.value.reason is Reason.INVALID_IMAGE
        assert [(each.state, each.message) for each in store.reports()] == [("Failed", caught.value.message)]
    assert store.reports() == []


@pytest.mark.parametrize("compression", ["gzip", "zstd", "plain"])
async def test_a_layer_that_does_not_match_its_digest_is_refused(store, tmp_path, compression):
    def layer_of(name):
        layout = write_layout(tmp_path / name, Image([[file("a", name)]], compression=compression))
        return layout, layout.blob(json.loads(layout.blob(layout.digest).read_text())["layers"][0]["digest"])

    (layout, genuine), (_, forged) = layer_of("good"), layer_of("evil")
    forged.replace(genuine)
    with pytest.raises(RegistryError, match="mismatch"):
        await store.ensure(*from_layout(layout))
