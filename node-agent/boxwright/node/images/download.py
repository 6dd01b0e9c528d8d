"""Getting an image's layers onto this node."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from boxwright.crds.image_source import Endpoint, ImageSource
from boxwright.node.images.folders import allocated_bytes
from boxwright.node.images.in_bucket import fetch_from_bucket
from boxwright.node.images.limits import check_size, supervised
from boxwright.registry import skopeo
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.manifests import Descriptor, Manifest, blob_path, parse_document, read_from_layout, verified

STALL_SECONDS = 120.0
PROGRESS_SECONDS = 0.5

Progress = Callable[[int, int], None]  # Bytes that have arrived, and bytes in all.


@dataclass(frozen=True)
class Download:
    layout: Path
    config: bytes
    layers: list[Descriptor]


def size_of(layers: list[Descriptor]) -> int:
    return sum({layer.digest: layer.size for layer in layers}.values())


async def download(
    source: ImageSource, digest: str, scratch: Path, known_layers: Sequence[Path], progress: Progress
) -> Download:
    """`known_layers` are folders of layers, named by digest, that need not be fetched again."""
    if source.layout is not None:
        return _open_layout(source.layout, digest)
    if source.bucket is not None:
        await fetch_from_bucket(source.bucket, digest, scratch / "download", progress)
        return _open_layout(scratch / "download", digest)
    if not source.endpoints:
        raise RegistryError(Reason.NOT_FOUND, "the image was loaded from an archive, and this node no longer has it")

    def attempt(endpoint: Endpoint) -> Awaitable[Download]:
        return _fetch(endpoint, digest, scratch / "download", known_layers, progress)

    return await skopeo.try_in_order(source.endpoints, attempt)


async def _fetch(
    endpoint: Endpoint, digest: str, layout: Path, known_layers: Sequence[Path], progress: Progress
) -> Download:
    content = verified(await skopeo.read_manifest(endpoint, digest), digest)
    _, layers = parse_document(Manifest, content).image_parts()
    total = size_of(layers)
    check_size(total)
    _seed_layout(layout, layers, known_layers)
    await supervised(skopeo.copy_image(endpoint, digest, layout), _follow(endpoint, layout, total, progress))
    progress(total, total)
    return _open_layout(layout, skopeo.COPY_TAG)


def _seed_layout(layout: Path, layers: list[Descriptor], known_layers: Sequence[Path]) -> None:
    shutil.rmtree(layout, ignore_errors=True)  # A mirror may have given up halfway.
    (layout / "blobs/sha256").mkdir(parents=True)
    for layer in layers:
        for folder in known_layers:
            with contextlib.suppress(FileNotFoundError):
                if not (blob := blob_path(layout, layer.digest)).exists():
                    blob.hardlink_to(folder / layer.digest)


async def _follow(endpoint: Endpoint, layout: Path, total: int, progress: Progress) -> None:
    """A large image may take any time, so the deadline is on silence."""
    arrived, changed_at = -1, 0.0
    while True:
        if (size := allocated_bytes(layout)) != arrived:
            arrived, changed_at = size, time.monotonic()
            progress(min(arrived, total), total)
        elif time.monotonic() - changed_at > STALL_SECONDS:
            raise RegistryError(Reason.UNREACHABLE, f"{endpoint.host}: nothing arrived for {STALL_SECONDS:g} s")
        await asyncio.sleep(PROGRESS_SECONDS)


def _open_layout(layout: Path, version: str) -> Download:
    config, layers = parse_document(Manifest, read_from_layout(layout, version)).image_parts()
    return Download(layout, read_from_layout(layout, config.digest), layers)
