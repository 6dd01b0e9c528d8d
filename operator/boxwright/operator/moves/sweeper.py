"""Removes from the bucket what no Box, Snapshot or Image names. `boxwright.bucket.layout` says why that is safe."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import NoReturn

from pydantic import ValidationError

from boxwright.bucket import BucketError, Objects, layout
from boxwright.crds.box import Box
from boxwright.crds.broker import Refused
from boxwright.crds.image import Image
from boxwright.crds.snapshot import Snapshot
from boxwright.kube import Cluster, KubeError
from boxwright.operator.broker.grants import Grants
from boxwright.operator.view import View

log = logging.getLogger(__name__)

Holder = Box | Snapshot

_SHORTEST_PAUSE = 3.0
_LONGEST_PAUSE = 30.0
_EVERYWHERE_SECONDS = 600.0  # For what was still being uploaded, or was deleted while no operator ran.


class Sweeper:
    def __init__(self, cluster: Cluster, view: View, grants: Grants) -> None:
        self._cluster = cluster
        self._view = view
        self._grants = grants
        self._untidy: set[str] = set()
        view.boxes.subscribe(self._changed)
        view.snapshots.subscribe(self._changed)
        view.images.subscribe(self._image_changed)

    def _image_changed(self, old: Image | None, new: Image | None) -> None:
        if old and old.status.build and (not new or new.status.digest != old.status.digest):
            self._untidy.add(old.namespace)

    def _changed(self, old: Holder | None, new: Holder | None) -> None:
        if (
            old
            and old.status.storage
            and old.status.storage.id
            and (not new or new.status.storage != old.status.storage)
        ):
            self._untidy.add(old.namespace)

    async def run(self) -> NoReturn:
        everywhere_at, pause = time.monotonic(), _SHORTEST_PAUSE
        while True:
            started = time.monotonic()
            namespaces, self._untidy = self._untidy, set()
            try:
                if started >= everywhere_at:
                    namespaces |= set(await Objects(await self._grants.grant("")).folders())
                    everywhere_at = started + _EVERYWHERE_SECONDS
                for namespace in sorted(namespaces):
                    await self._sweep(namespace)
                    namespaces.remove(namespace)
                pause = min(max(_SHORTEST_PAUSE, 4 * (time.monotonic() - started)), _LONGEST_PAUSE)
            except (BucketError, Refused, KubeError) as error:
                self._untidy |= namespaces
                pause = min(pause * 2, _LONGEST_PAUSE)
                log.warning("Will sweep the bucket again in %.0f s: %s", pause, error)
            await asyncio.sleep(pause)

    async def _sweep(self, namespace: str) -> None:
        try:
            objects = Objects(await self._grants.grant(namespace))
            await sweep(objects, partial(self._holders, namespace))
            if keys := await objects.keys(layout.IMAGES):  # First, as in `sweep`.
                images, boxes = await self._cluster.list(Image, namespace), await self._users(namespace)
                await objects.delete(unused_image_keys(keys, images, boxes))
        except ValidationError as error:  # Nobody can tell which save that object names.
            log.warning("Cannot sweep the namespace %s, which has an unreadable object: %s", namespace, error)

    async def _users(self, namespace: str) -> list[Box]:
        """Any namespace's boxes may run a preset."""
        return [*self._view.boxes, *await self._cluster.list(Box, namespace)]

    async def _holders(self, namespace: str) -> list[Holder]:
        """Not from the view, which may have yet to hear of an upload."""
        return [*await self._cluster.list(Box, namespace), *await self._cluster.list(Snapshot, namespace)]


async def sweep(objects: Objects, holders: Callable[[], Awaitable[Sequence[Holder]]]) -> None:
    """A status names an upload before its first object is put. So the objects are listed first."""
    shared, saved = await objects.keys(layout.SHARED), await objects.keys(layout.SAVES)
    storages = {holder.uid: holder.status.storage for holder in await holders()}

    def is_kept(key: str) -> bool:
        uid = layout.holder_of(key)
        if not (storage := storages.get(uid)) or not storage.id:
            return False
        is_named = layout.folder_of(key) == layout.save_folder(uid, storage.id)
        if layout.claimed_copy(key):  # An upload will want the copies of the one before, but has yet to claim them.
            return is_named or storage.place == "Uploading"
        return is_named and storage.place != "Node"

    await objects.delete([key for key in saved if not is_kept(key)])
    if not (unclaimed := set(map(layout.folder_of, shared)) - _claimed(filter(is_kept, saved))):
        return
    for copy in unclaimed:
        await objects.put(f"{copy}/{layout.DOOMED}")
    for copy in unclaimed - _claimed(await objects.keys(layout.SAVES)):
        doomed = f"{copy}/{layout.DOOMED}"
        await objects.delete([key for key in await objects.keys(copy) if key != doomed])
        await objects.delete([doomed])


def unused_image_keys(keys: Iterable[str], images: Sequence[Image], boxes: Sequence[Box]) -> list[str]:
    """A build names its result only afterwards, so nothing goes while one runs."""
    if any(image.status.build and image.status.build.is_running for image in images):
        return []
    names = [image.reference for image in images] + [box.spec.image or "" for box in boxes]
    names += [version.digest for image in images for version in image.status.versions]
    names += [box.status.image.digest for box in boxes if box.status.image]
    kept = set(map(layout.image_folder, names))
    return [key for key in keys if layout.image_folder(layout.holder_of(key)) not in kept]


def _claimed(keys: Iterable[str]) -> set[str | None]:
    return set(map(layout.claimed_copy, keys))
