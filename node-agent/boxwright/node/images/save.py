"""Handing an image out as an OCI archive."""

import contextlib
import json
import tarfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from boxwright.aio.waiting import in_thread
from boxwright.crds.image import ImageVersion, is_loaded
from boxwright.crds.image_source import ImageSource
from boxwright.node.images.download import Download, download
from boxwright.node.images.limits import supervised, watch_free_space
from boxwright.node.images.pack import GZIP_MAGIC, PLAIN_LAYER, ZSTD_MAGIC
from boxwright.node.images.store import ImageStore
from boxwright.node.images.stored import LAYOUT
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.manifests import (
    HOST_ARCHITECTURE,
    OCI_CONFIG,
    OCI_MANIFEST,
    Descriptor,
    Manifest,
    blob_path,
    digest_of,
    parse_document,
)

_PIECE_SIZE = 1 << 20


class _Config(BaseModel, extra="allow"):
    history: list[Any] | None = None


@contextlib.asynccontextmanager
async def saved_image(
    store: ImageStore, version: ImageVersion, source: Callable[[], Awaitable[ImageSource]]
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Downloads the layers that this node lacks, and yields the archive. Raises RegistryError."""
    if not (image := version.for_architecture(HOST_ARCHITECTURE)):
        message = f"it is built for {', '.join(version.architectures)}, and the node is {HOST_ARCHITECTURE}"
        raise RegistryError(Reason.WRONG_ARCHITECTURE, message)
    with store.pin(image) as folder:
        origin = ImageSource(layout=folder / LAYOUT) if is_loaded(image.repository) else await source()
        async with store.scratch() as scratch:
            fetching = download(origin, image.manifest_digest, scratch, store.known_layers(image), lambda *_: None)
            yield _archive(await supervised(fetching, watch_free_space(scratch)))


async def _archive(image: Download) -> AsyncIterator[bytes]:
    """The manifest is made anew, since a layout may hold Docker's, and a layer's media type may be wrong."""
    documents = {"oci-layout": json.dumps({"imageLayoutVersion": "1.0.0"}).encode()}

    def add(media_type: str, content: bytes) -> Descriptor:
        documents[_name(digest_of(content))] = content
        return Descriptor(media_type=media_type, digest=digest_of(content), size=len(content))

    layers = [_describe(image.layout, layer.digest) for layer in image.layers]
    manifest = Manifest(config=add(OCI_CONFIG, _with_history(image)), layers=layers)
    index = Manifest(manifests=[add(OCI_MANIFEST, manifest.model_dump_json(exclude_none=True).encode())])
    documents["index.json"] = index.model_dump_json(exclude_none=True).encode()
    for name, content in documents.items():
        yield _header(name, len(content)) + content + _padding(len(content))
    for digest, size in {layer.digest: layer.size for layer in layers}.items():
        yield _header(_name(digest), size)
        with blob_path(image.layout, digest).open("rb") as blob:
            while piece := await in_thread(blob.read, _PIECE_SIZE):
                yield piece if blob.tell() < size else piece + _padding(size)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _with_history(image: Download) -> bytes:
    """buildah finds cached layers by their history, and keeps none on top of an image that lacks one."""
    config = parse_document(_Config, image.config)
    if config.history:
        return image.config
    config.history = [{"created": "1970-01-01T00:00:00Z"} for _ in image.layers]
    return config.model_dump_json().encode()


def _describe(layout: Path, digest: str) -> Descriptor:
    with (path := blob_path(layout, digest)).open("rb") as blob:
        magic = blob.read(4)
    compression = "+zstd" if magic == ZSTD_MAGIC else "+gzip" if magic.startswith(GZIP_MAGIC) else ""
    return Descriptor(media_type=PLAIN_LAYER + compression, digest=digest, size=path.stat().st_size)


def _name(digest: str) -> str:
    return str(blob_path(Path(), digest))


def _header(name: str, size: int) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry.tobuf()


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
