"""A built image's way through the bucket, from one node's store to another's."""

import io
import json
import random
import tarfile

import pytest

from boxwright.bucket import Objects
from boxwright.crds.box import Box
from boxwright.crds.bucket_settings import BucketGrant
from boxwright.crds.image import Image, ImageVersion
from boxwright.crds.image_source import ImageDestination, ImageSource
from boxwright.crds.resource import now
from boxwright.crds.units import GIB
from boxwright.node.images import ImageStore, in_bucket
from boxwright.node.images.load import load_image
from boxwright.node.images.save import saved_image
from boxwright.operator.moves.sweeper import unused_image_keys
from boxwright.registry.errors import RegistryError
from boxwright.registry.manifests import HOST_ARCHITECTURE, digest_of
from tests.support import images
from tests.support.s3 import ACCESS_KEY_ID, SECRET_ACCESS_KEY


async def archive_of(layout):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        tar.add(layout.folder, ".")
    yield buffer.getvalue()


async def test_a_manifest_with_a_false_size_is_refused(tmp_path):
    layout = images.write_layout(tmp_path / "layout", images.Image([[images.file("data", "a")]]))
    manifest = json.loads(layout.blob(layout.digest).read_bytes())
    manifest["layers"][0]["size"] = 1 << 60
    content = json.dumps(manifest).encode()
    layout.blob(digest_of(content)).write_bytes(content)
    index = json.loads((layout.folder / "index.json").read_text())
    index["manifests"][0] |= {"digest": digest_of(content), "size": len(content)}
    (layout.folder / "index.json").write_text(json.dumps(index))
    with pytest.raises(RegistryError, match="wrong size"):
        await load_image(ImageStore(tmp_path / "store", GIB, lambda: None), "team", archive_of(layout))


async def test_another_node_gets_the_image_until_nothing_names_it(s3, saves_bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(in_bucket, "PART_SIZE", 1 << 18)
    content = random.Random(8).randbytes(600_000)
    layout = images.write_layout(tmp_path / "layout", images.Image([[images.file("data", content)]], cmd=["run"]))
    keys = {"access_key_id": ACCESS_KEY_ID, "secret_access_key": SECRET_ACCESS_KEY, "key": "11" * 32}
    grant = BucketGrant(bucket={"name": saves_bucket, "endpoint": s3.endpoint}, folder="built/team", **keys)
    first, second, third = (ImageStore(tmp_path / name, GIB, lambda: None) for name in "abc")

    async def source(key=grant.key):
        return ImageSource(bucket=grant.replace(key=key))

    reference = await load_image(first, "team", archive_of(layout), ImageDestination(bucket=grant))
    repository, _, digest = reference.partition("@")
    assert repository == f"bucket.boxwright.local/team/{HOST_ARCHITECTURE}"
    version = ImageVersion(
        reference=reference, repository=repository, digest=digest, manifests={HOST_ARCHITECTURE: digest}
    )
    image = version.for_architecture(HOST_ARCHITECTURE)
    stored = await second.ensure(image, source)
    assert stored.config.cmd == ["run"]
    assert content[:4096] in stored.disk.read_bytes()
    with pytest.raises(RegistryError, match="encryption key"):
        await third.ensure(image, lambda: source("22" * 32))
    async with saved_image(third, version, source) as as_a_base:
        saved = b"".join([piece async for piece in as_a_base])
    assert b'"history":[{' in saved
    with tarfile.open(fileobj=io.BytesIO(saved)) as tar:
        assert {"index.json", "oci-layout"} < set(tar.getnames())
    for store in (first, second, third):
        await store.settle()

    held = await Objects(grant).keys("images")
    running = {"id": "a", "phase": "Building", "box": "b", "driver": "d", "startedAt": now(), "heldUntil": now()}
    assert len(held) == 5
    assert unused_image_keys(held, [Image(spec={"reference": "other"})], [Box()]) == held
    assert not unused_image_keys(held, [Image(spec={}, status={"versions": [version]})], [])
    assert not unused_image_keys(held, [Image(spec={"reference": reference})], [])
    assert not unused_image_keys(held, [Image(spec={}, status={"build": running})], [])
    assert not unused_image_keys(held, [], [Box(status={"image": image})])
