"""Pulling the Images that the operator gave to this node, before any box needs them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from boxwright.crds.box import ResolvedImage
from boxwright.crds.image import Image
from boxwright.crds.image_source import ImageSource
from boxwright.kube.cluster import Cluster
from boxwright.kube.watching import Changed, Synced, watch
from boxwright.node.images.store import ImageStore
from boxwright.node.images.stored import StoredImage
from boxwright.registry.manifests import HOST_ARCHITECTURE

log = logging.getLogger(__name__)

FIRST_DELAY, LONGEST_DELAY = 1.0, 120.0

Prepare = Callable[[StoredImage], Awaitable[None]]


class Sources(Protocol):
    async def source(self, image: Image, /) -> ImageSource: ...


async def prefetch_images(
    cluster: Cluster, node_name: str, store: ImageStore, broker: Sources, prepare: Prepare
) -> None:
    """Run for ever. Each Image's folder is among `store.pinned()` for as long as the Image is this node's."""
    kept: dict[str, tuple[ResolvedImage, asyncio.Task[None]]] = {}
    async with asyncio.TaskGroup() as tasks:
        async for event in watch(cluster, Image, fields={"status.nodeName": node_name}):
            if isinstance(event, Synced):
                continue
            image = event.obj
            current = image.status.current if isinstance(event, Changed) else None
            wanted = current.for_architecture(HOST_ARCHITECTURE) if current else None
            if image.uid in kept and kept[image.uid][0] != wanted:
                kept.pop(image.uid)[1].cancel()
            if wanted and image.uid not in kept:
                kept[image.uid] = (
                    wanted,
                    tasks.create_task(_keep(wanted, store, partial(broker.source, image), prepare)),
                )


async def _keep(
    image: ResolvedImage, store: ImageStore, source: Callable[[], Awaitable[ImageSource]], prepare: Prepare
) -> None:
    with store.pin(image):
        delay = FIRST_DELAY
        while True:
            try:
                await prepare(await store.ensure(image, source))
                break
            except Exception as error:  # One bad Image must not stop the others.
                log.warning("Will prefetch %s again in %g s: %s", image.reference, delay, error)
            await asyncio.sleep(delay)
            delay = min(2 * delay, LONGEST_DELAY)
        await asyncio.Future()  # Holds the pin until cancelled.
