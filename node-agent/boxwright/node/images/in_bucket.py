"""An image in the bucket: its manifest, and each blob in compressed parts."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import zstandard

from boxwright.aio.waiting import in_thread
from boxwright.bucket import BucketError
from boxwright.bucket.layout import INDEX, image_folder
from boxwright.crds.bucket_settings import BucketGrant
from boxwright.node.bucket.vault import PART_SIZE, Vault
from boxwright.node.damage import SaveError
from boxwright.node.images.limits import check_size
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.manifests import Manifest, blob_path, parse_document, read_from_layout, verified


async def store_in_bucket(grant: BucketGrant, layout: Path, digest: str) -> None:
    manifest = read_from_layout(layout, digest)
    with _explained():
        vault = Vault(grant)
        for blob, size in _blobs(manifest).items():
            with blob_path(layout, blob).open("rb") as file:
                for key in _part_keys(digest, blob, size):
                    await vault.put(key, await in_thread(lambda: zstandard.compress(file.read(PART_SIZE), 1)))
        await vault.put(f"{image_folder(digest)}/{INDEX}", manifest)


async def fetch_from_bucket(
    grant: BucketGrant, digest: str, layout: Path, progress: Callable[[int, int], None]
) -> None:
    """Fill `layout` with the image's blobs. Whoever reads one checks its digest."""
    blob_path(layout, digest).parent.mkdir(parents=True)
    with _explained():
        vault = Vault(grant)
        manifest = verified(await vault.get(f"{image_folder(digest)}/{INDEX}"), digest)
        blob_path(layout, digest).write_bytes(manifest)
        blobs, done = _blobs(manifest), 0
        check_size(total := sum(blobs.values()))
        for blob, size in blobs.items():
            with blob_path(layout, blob).open("wb") as file:
                for key in _part_keys(digest, blob, size):
                    done += await in_thread(_inflate, await vault.get(key), file)
                    progress(done, total)


def _blobs(manifest: bytes) -> dict[str, int]:
    config, layers = parse_document(Manifest, manifest).image_parts()
    return {blob.digest: blob.size for blob in (config, *layers)}


def _part_keys(digest: str, blob: str, size: int) -> Iterator[str]:
    return (f"{image_folder(digest)}/{blob.partition(':')[2]}/{number}" for number in range(-(-size // PART_SIZE)))


def _inflate(part: bytes, file: io.BufferedWriter) -> int:
    return file.write(zstandard.ZstdDecompressor().stream_reader(io.BytesIO(part)).read(PART_SIZE))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (BucketError, SaveError, zstandard.ZstdError) as error:
        raise RegistryError(Reason.PULL_FAILED, str(error)) from None
