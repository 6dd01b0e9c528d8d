"""Taking an image in from a `docker save` or OCI archive."""

import asyncio
from collections.abc import AsyncIterable
from pathlib import Path

from boxwright.crds.box import ResolvedImage
from boxwright.crds.image import BUCKET_HOST, LOADED_HOST, loaded_repository
from boxwright.crds.image_source import ImageDestination, ImageSource
from boxwright.node.images.in_bucket import store_in_bucket
from boxwright.node.images.limits import check_size, supervised, watch_free_space, watch_size, watch_time
from boxwright.node.images.pack import GZIP_MAGIC, ZSTD_MAGIC, confined
from boxwright.node.images.store import ImageStore
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.manifests import (
    HOST_ARCHITECTURE,
    Manifest,
    Platform,
    blob_path,
    digest_of,
    parse_document,
    read_from_layout,
)
from boxwright.registry.skopeo import COPY_TAG, push_image

_ARCHIVE, _LAYOUT = "archive", "layout"


async def load_image(
    store: ImageStore, namespace: str, archive: AsyncIterable[bytes], destination: ImageDestination | None = None
) -> str:
    """Return the reference by which that namespace can use the image, or raise RegistryError."""
    destination = destination or ImageDestination()
    async with store.scratch() as scratch:
        await supervised(_receive(archive, scratch / _ARCHIVE), watch_free_space(scratch))
        await supervised(_convert(scratch), watch_free_space(scratch), watch_size(scratch), watch_time())
        (scratch / _ARCHIVE).unlink()
        digest = _manifest_digest(layout := scratch / _LAYOUT)
        if endpoint := destination.endpoint:  # Its boxes then pull it as they would any other.
            pushed = await supervised(push_image(layout, endpoint, destination.tag), watch_time())
            return f"{endpoint.repository}:{destination.tag}@{pushed}"
        if destination.bucket:
            await store_in_bucket(destination.bucket, layout, digest)
        repository = loaded_repository(namespace, HOST_ARCHITECTURE, BUCKET_HOST if destination.bucket else LOADED_HOST)
        reference = f"{repository}@{digest}"

        async def source() -> ImageSource:
            return ImageSource(layout=layout)

        image = ResolvedImage(reference=reference, repository=repository, digest=digest, manifest_digest=digest)
        await store.ensure(image, source)
    return reference


async def _receive(archive: AsyncIterable[bytes], path: Path) -> None:
    with path.open("wb") as file:
        async for piece in archive:
            await asyncio.to_thread(file.write, piece)
            check_size(file.tell())


async def _convert(scratch: Path) -> None:
    await _decompress(scratch)
    complaints = []
    for transport in ("docker-archive", "oci-archive"):  # skopeo must be told the format.
        options = ["--quiet", "--remove-signatures", "--dest-oci-accept-uncompressed-layers"]
        copy = ["copy", *options, f"{transport}:{_ARCHIVE}", f"oci:{_LAYOUT}:{COPY_TAG}"]
        try:
            return await confined(
                ["skopeo", "--insecure-policy", "--tmpdir=/work", *copy],
                *("--bind", scratch, "/work"),
                capabilities=["CHOWN", "DAC_OVERRIDE", "FOWNER"],
            )
        except RegistryError as error:
            if error.reason is not Reason.INVALID_IMAGE:
                raise
            complaints.append(error.message.rpartition("msg=")[2])
    message = "the upload is not an archive of one image. As `docker save`: {}. As OCI: {}".format(*complaints)
    raise RegistryError(Reason.INVALID_IMAGE, message)


async def _decompress(scratch: Path) -> None:
    """skopeo 1.9 misreads a compressed `docker save` archive. zstd reads gzip too."""
    with (scratch / _ARCHIVE).open("rb") as archive:
        if not archive.read(4).startswith((GZIP_MAGIC, ZSTD_MAGIC)):
            return
    await confined(
        ["zstd", "--decompress", "--quiet", _ARCHIVE, "-o", "plain"], "--bind", scratch, "/work", capabilities=[]
    )
    (scratch / "plain").replace(scratch / _ARCHIVE)


def _manifest_digest(layout: Path) -> str:
    manifest = read_from_layout(layout, COPY_TAG)
    config, layers = parse_document(Manifest, manifest).image_parts()
    for blob in (config, *layers):  # skopeo checks only digests, and a bucket's parts go by the size.
        if blob_path(layout, blob.digest).stat().st_size != blob.size:
            raise RegistryError(Reason.INVALID_IMAGE, f"the image's manifest has the wrong size for {blob.digest}")
    platform = parse_document(Platform, read_from_layout(layout, config.digest))
    if (platform.os, platform.architecture) != ("linux", HOST_ARCHITECTURE):
        built_for = f"{platform.os}/{platform.architecture}"
        raise RegistryError(
            Reason.WRONG_ARCHITECTURE, f"the image is built for {built_for}, and the node is linux/{HOST_ARCHITECTURE}"
        )
    return digest_of(manifest)
