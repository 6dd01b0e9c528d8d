"""What callers may do about builds, each with the right that it takes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.build import BuildStatus
from boxwright.crds.image import Image
from boxwright.crds.resource import STALLED
from boxwright.gateway.access.authorization import Right
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.states import is_open
from boxwright.gateway.builds.driver import Driver
from boxwright.gateway.builds.log import Place, read_lines
from boxwright.gateway.builds.run import Means
from boxwright.gateway.failures import is_name, stalled
from boxwright.gateway.images.catalog import may_build
from boxwright.protocol.errors import GuestError

_FOLLOW_SECONDS, _SETTLE_SECONDS = 0.25, 0.02
_PLACES_KEPT = 1024


class Builds:
    def __init__(self, means: Means, directory: Directory, driver: Driver) -> None:
        self._means = means
        self._directory = directory
        self._driver = driver
        self._places: dict[tuple[str, int], Place] = {}  # By builder and line: where readers have left off.

    async def upload(
        self, caller: Caller, namespace: str, id: str, archive: AsyncIterable[bytes], size: int | None
    ) -> None:
        await caller.require(may_build(namespace))
        writer = await caller.writer(Right("create", Image.plural, namespace), may_exec=True)  # For its helper box.
        await self._means.contexts.put(writer, namespace, id, archive, size)

    async def get(self, caller: Caller, namespace: str, name: str) -> Image:
        await caller.require(Right("get", Image.plural, namespace, name))
        image = await self._means.cluster.get(Image, name, namespace) if is_name(name) else None
        if not (image and image.spec.build):
            raise ApiError(Reason.NOT_FOUND, f"there is no built image {name!r} in the namespace {namespace}")
        return image

    async def lines(self, image: Image, build: BuildStatus, offset: int) -> tuple[int, list[str]]:
        """Some lines from that one on. The number of the first is higher if those before it are no longer kept."""
        if not build.is_running:
            first = build.log_lines - len(build.log)
            return max(first, offset), build.log[max(offset - first, 0) :]
        if (box := self._directory.seen(image.namespace, build.box)) and is_open(box):
            place = self._places.get((box.uid, offset), Place())
            with suppress(ApiError, GuestError):  # The build has just ended, or its driver will say what is wrong.
                while True:
                    start, (lines, place) = place.line, await read_lines(self._means.guests.of(box), place)
                    if place.line > offset or not lines:
                        self._remember(box.uid, place)
                        return offset, lines[offset - start :]
        return offset, []

    async def follow(self, image: Image, known: str, offset: int) -> AsyncGenerator[tuple[str, int, list[str]]]:
        """The build's id, with what `lines` gives, until the Image is Ready. Raises if it is Stalled instead.

        `offset` is about the build `known`. Any other is read from its start.
        """
        uid = image.uid
        while True:
            lines: list[str] = []
            is_current = image.status.observed_generation >= image.metadata.generation
            if build := image.current_build:
                known, (offset, lines) = build.id, await self.lines(image, build, offset if build.id == known else 0)
            yield known, offset, lines
            offset += len(lines)
            if is_current and image.status.has_settled and not lines:
                if (cause := image.status.condition(STALLED)) and cause.holds:
                    raise stalled(f"the image {image.name}", cause)
                return
            await asyncio.sleep(0 if lines else _FOLLOW_SECONDS if is_current else _SETTLE_SECONDS)
            seen = self._driver.seen(image.key)
            if not (seen and seen.uid == uid):  # The watch may only be behind.
                seen = await self._means.cluster.get(Image, image.name, image.namespace)
            if not (seen and seen.uid == uid):
                raise ApiError(Reason.NOT_FOUND, f"the image {image.name} was deleted")
            image = max(image, seen, key=lambda each: int(each.metadata.resource_version))

    def _remember(self, builder: str, place: Place) -> None:
        self._places[builder, place.line] = place
        if len(self._places) > _PLACES_KEPT:
            del self._places[next(iter(self._places))]
