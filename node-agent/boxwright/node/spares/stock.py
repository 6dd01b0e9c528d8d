"""All the node's pools, kept as the operator assigns them in each Image's status."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from prometheus_client import Gauge

from boxwright.crds.box import Box
from boxwright.crds.image import Image
from boxwright.crds.likeness import likeness
from boxwright.crds.node_report import PoolReport
from boxwright.crds.shape import Size
from boxwright.kube import Changed, Cluster, Synced, watch
from boxwright.node.boxes.room import Room
from boxwright.node.spares.making import Kind, Maker, Spare
from boxwright.node.spares.pool import Pool
from boxwright.registry.manifests import HOST_ARCHITECTURE

_READY = Gauge("boxwright_spares_ready", "Spares that wait for a box.")
_WANTED = Gauge("boxwright_spares_wanted", "Spares that the node is to keep.")


class Spares:
    """Nothing of a spare is recorded, so the next agent destroys its jail as it does any that no box claims."""

    def __init__(
        self, node: str, system_namespace: str, state: Path, maker: Maker, room: Room, on_news: Callable[[], None]
    ) -> None:
        self._node = node
        self._system_namespace = system_namespace
        self._folder = state / "spares"
        self._maker = maker
        self._room = room
        self._on_news = on_news
        self._pools: dict[str, dict[Size, tuple[Pool, asyncio.Task[None]]]] = {}  # By the Image's uid.
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700)
        _READY.set_function(lambda: sum(len(pool.ready) for pool in self._all()))
        _WANTED.set_function(lambda: sum(pool.count for pool in self._all()))

    def has_one_for(self, box: Box) -> bool:
        return self._pool_for(box) is not None

    def claim(self, box: Box) -> Spare | None:
        """It is the caller's for good."""
        return pool.claim() if (pool := self._pool_for(box)) else None

    def reports(self) -> list[PoolReport]:
        return [pool.report() for pool in self._all()]

    def in_use(self) -> set[Path]:
        return {folder for pool in self._all() for folder in pool.in_use}

    async def run(self, cluster: Cluster) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            async for event in watch(cluster, Image):
                if not isinstance(event, Synced):
                    self._see(event.obj, self._share_of(event.obj) if isinstance(event, Changed) else {}, tasks)
        raise AssertionError("a watch never ends")

    def _all(self) -> list[Pool]:
        return [pool for pools in self._pools.values() for pool, _ in pools.values()]

    def _pool_for(self, box: Box) -> Pool | None:
        pools = [pool for pool in self._all() if pool.ready and pool.kind.serves(box.namespace)]
        wanted = likeness(box.status.image, box.spec) if pools and box.status.image else None
        return next((pool for pool in pools if pool.likeness == wanted), None)

    def _share_of(self, image: Image) -> dict[Size, tuple[Kind, int]] | None:
        """None while the status is about an earlier spec."""
        status = image.status
        if status.observed_generation != image.metadata.generation:
            return None
        if not (resolved := status.current and status.current.for_architecture(HOST_ARCHITECTURE)):
            return {}
        counts = {entry.size: entry.count for entry in status.warm if entry.node_name == self._node}
        if image.spec.start and status.node_name == self._node and not counts:
            counts[image.spec.min_size or "small"] = 0  # To have the app saved, or to learn that it fails.
        resolved, is_preset = resolved.replace(start=image.spec.start), image.namespace == self._system_namespace
        return {size: (Kind(resolved, size, image.namespace, is_preset), count) for size, count in counts.items()}

    def _see(self, image: Image, share: dict[Size, tuple[Kind, int]] | None, tasks: asyncio.TaskGroup) -> None:
        if share is None:
            return
        pools = self._pools.pop(image.uid, {})
        retired = []
        for size, (pool, task) in list(pools.items()):
            if size not in share or share[size][0] != pool.kind:
                del pools[size]
                task.cancel()
                retired.append(task)
                self._on_news()
        for size, (kind, count) in share.items():
            if size not in pools:
                pool = Pool(kind, image, self._maker, self._room, self._folder, self._on_news)
                pools[size] = pool, tasks.create_task(_run_after(retired, pool))
                self._on_news()
            pools[size][0].update(image, count)
        if pools:
            self._pools[image.uid] = pools


async def _run_after(retired: list[asyncio.Task[None]], pool: Pool) -> None:
    if retired:
        await asyncio.wait(retired)
    await pool.run()
