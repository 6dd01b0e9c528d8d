"""The archives that clients upload for builds. Each namespace's are files in a Volume of its own."""

import time
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import AbstractAsyncContextManager, aclosing, suppress

from boxwright.api import limits
from boxwright.crds.build import CONTEXT_MISSING
from boxwright.crds.image import Image
from boxwright.crds.volume import Volume
from boxwright.gateway.access.writer import Writer
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.builds.log import content_of
from boxwright.gateway.images.loading import check_size, within
from boxwright.gateway.volumes.helpers import Helpers
from boxwright.kube import Cluster, ConflictError
from boxwright.protocol import messages
from boxwright.protocol.errors import GuestError

VOLUME = "boxwright-build-contexts"

_UNCLAIMED_SECONDS = 3600  # An upload comes before the Image that names it.
_MOST_SWEPT = 10_000


class ContextMissingError(Exception):
    pass


class Contexts:
    def __init__(self, cluster: Cluster, helpers: Helpers) -> None:
        self._cluster = cluster
        self._helpers = helpers

    async def put(
        self, writer: Writer, namespace: str, id: str, archive: AsyncIterable[bytes], size: int | None
    ) -> None:
        """Also removes the archives that no Image names any more."""
        check_size(size or 0, limits.BUILD_CONTEXT_BYTES)
        async with self._opened(await self._volume(writer, namespace), writer) as guest:
            await self._sweep(guest, namespace)
            await guest.call(messages.WriteFile(path=f"/{id}"), within(archive, limits.BUILD_CONTEXT_BYTES))

    async def read(self, writer: Writer, namespace: str, id: str) -> AsyncGenerator[bytes]:
        if not (volume := await self._cluster.get(Volume, VOLUME, namespace)):
            raise ContextMissingError
        try:
            async with (
                self._opened(volume, writer) as guest,
                aclosing(content_of(guest, messages.ReadFile(path=f"/{id}"))) as pieces,
            ):
                async for piece in pieces:
                    yield piece
        except GuestError as error:
            if error.code == "ENOENT":
                raise ContextMissingError from None
            raise

    async def _volume(self, writer: Writer, namespace: str) -> Volume:
        manifest = {"metadata": {"name": VOLUME}, "spec": {"directory": {}, "reclaimPolicy": "Delete"}}
        while not (volume := await self._cluster.get(Volume, VOLUME, namespace)):
            with suppress(ConflictError):
                await writer.create(Volume, namespace, manifest)
        return volume

    def _opened(self, volume: Volume, writer: Writer) -> AbstractAsyncContextManager[Guest]:
        async def given() -> Writer:
            return writer

        return self._helpers.guest(volume, given, writes=True)  # Reads too, so that they share an upload's box.

    async def _sweep(self, guest: Guest, namespace: str) -> None:
        builds = (image.spec.build for image in await self._cluster.list(Image, namespace))
        named = {f"/{upload.id}" for build in builds if build for upload in build.uploads}
        files: list[messages.FileInfo] = []
        async with aclosing(guest.batches(messages.ListFolder(path="/"))) as batches:
            async for batch in batches:
                files += [entry for item in batch if isinstance(item, messages.Listing) for entry in item.entries]
                if len(files) > _MOST_SWEPT:
                    break
        for file in files:
            if file.path not in named and file.modified < time.time() - _UNCLAIMED_SECONDS:
                with suppress(GuestError):  # Another upload's sweep may be ahead.
                    await guest.call(messages.Remove(path=file.path))


def held_uploads(image: Image) -> list[str]:
    """Those that a client need not send again."""
    is_missing = image.status.build and image.status.build.reason == CONTEXT_MISSING
    return [upload.id for upload in image.spec.build.uploads] if image.spec.build and not is_missing else []
