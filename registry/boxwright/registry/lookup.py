"""Finding out what a tag or digest stands for, without downloading any layer."""

from dataclasses import dataclass

from boxwright.crds.image_source import Endpoint, ImageSource
from boxwright.registry import skopeo
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.manifests import (
    Manifest,
    Platform,
    digest_of,
    parse_document,
    read_from_layout,
    verified,
)

MAX_ARCHITECTURES = 32


@dataclass(frozen=True)
class Found:
    digest: str  # Of the index, or of the only manifest.
    manifests: dict[str, str]  # Architecture to the digest of its manifest, for Linux only.


async def look_up(source: ImageSource, version: str) -> Found:
    """`version` is a tag or a digest. Success proves that the source lets us read the image."""
    if source.layout is None:
        return await skopeo.try_in_order(source.endpoints, lambda endpoint: _look_up_in_registry(endpoint, version))
    layout = source.layout
    content = read_from_layout(layout, version)
    manifest = parse_document(Manifest, content)
    if manifest.manifests is not None:
        return _from_index(content, manifest)
    config, _ = manifest.image_parts()
    return _from_config(content, read_from_layout(layout, config.digest))


async def _look_up_in_registry(endpoint: Endpoint, version: str) -> Found:
    content = verified(await skopeo.read_manifest(endpoint, version), version)
    manifest = parse_document(Manifest, content)
    if manifest.manifests is not None:
        return _from_index(content, manifest)
    config, _ = manifest.image_parts()
    return _from_config(content, verified(await skopeo.read_config(endpoint, digest_of(content)), config.digest))


def _from_index(content: bytes, index: Manifest) -> Found:
    return _for_linux(content, [(entry.platform, entry.digest) for entry in index.manifests or [] if entry.platform])


def _from_config(content: bytes, config: bytes) -> Found:
    return _for_linux(content, [(parse_document(Platform, config), digest_of(content))])


def _for_linux(content: bytes, offers: list[tuple[Platform, str]]) -> Found:
    manifests: dict[str, str] = {}
    # The lowest variant, such as amd64 before amd64/v3, runs on every CPU of its architecture.
    for platform, digest in sorted(offers, key=lambda offer: offer[0].variant or ""):
        if platform.os == "linux" and len(manifests) < MAX_ARCHITECTURES:
            manifests.setdefault(platform.architecture, digest)
    if not manifests:
        offered = ", ".join(f"{platform.os}/{platform.architecture}" for platform, _ in offers[:8]) or "no platform"
        raise RegistryError(Reason.WRONG_ARCHITECTURE, f"the image is for {offered}, and boxes run Linux")
    return Found(digest_of(content), manifests)
