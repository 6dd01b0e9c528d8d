"""Takes up the builds that no other gateway drives, and clears away what builds leave behind."""

import asyncio
import socket

from boxwright.crds.build import BuildStatus
from boxwright.crds.image import Image
from boxwright.crds.resource import Key, now
from boxwright.crds.settings import Settings
from boxwright.gateway.auditing import Actor, acting_as
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.builds.builder import box_prefix
from boxwright.gateway.builds.run import Means, caches_of
from boxwright.gateway.builds.tenure import HOLD, Tenure
from boxwright.kube import Changed, Synced, watch
from boxwright.kube.queue import ReconcileQueue


class Driver:
    """A build is claimed by a conditional write. A gateway that restarts in its old place resumes its own at once."""

    def __init__(self, means: Means, directory: Directory, settings: Settings) -> None:
        self._means = means
        self._directory = directory
        self._seat = f"{socket.gethostname()}:{settings.gateway.port}"
        self._images: dict[Key, Image] = {}
        self._tenures: dict[Key, tuple[Tenure, asyncio.Task[None]]] = {}
        self._tasks = asyncio.TaskGroup()
        self._queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile)

    def seen(self, key: Key) -> Image | None:
        return self._images.get(key)

    async def run(self) -> None:
        with acting_as(Actor(None, "build")):
            async with self._tasks:
                self._tasks.create_task(self._queue.run())
                async for event in watch(self._means.cluster, Image):
                    if isinstance(event, Changed):
                        self._note(event.obj)
                    elif not isinstance(event, Synced):
                        self._images.pop(event.obj.key, None)
                        self._queue.add(event.obj.key)

    def _note(self, image: Image) -> None:
        known = self._images.get(image.key)
        if not known or int(known.metadata.resource_version) < int(image.metadata.resource_version):
            self._images[image.key] = image
            self._queue.add(image.key)

    async def _reconcile(self, key: Key) -> float | None:
        image = self._images.get(key)
        if key in self._tenures:
            tenure, task = self._tenures[key]
            if tenure.holds(image):
                return None
            task.cancel()
            del self._tenures[key]
        if not image or image.deleting or not (image.status.plan or image.status.build):
            return None
        await self._delete_builders(image)
        plan, build = image.status.plan, image.status.planned_build
        if not plan:
            await self._forget(image)
            return None
        if plan.generation != image.metadata.generation:
            return None
        if build and not build.is_running:
            return await self._expire(image)
        if build and build.driver != self._seat and (left := (build.held_until - now()).total_seconds()) > 0:
            return left
        await self._claim(image, plan.id)
        return None

    async def _claim(self, image: Image, id: str) -> None:
        moment, earlier = now(), image.status.build
        claim = image.status.planned_build or BuildStatus(
            id=id,
            phase="Building",
            box=box_prefix(image) + id,
            started_at=moment,
            driver=self._seat,
            held_until=moment,
            reference=earlier.reference if earlier else None,
        )
        claim = claim.replace(driver=self._seat, held_until=moment + HOLD)
        if claimed := await self._means.cluster.patch_status(image, {"build": claim.model_dump(mode="json")}):
            tenure = Tenure(self._means, self._directory, claimed)
            self._tenures[image.key] = tenure, self._tasks.create_task(tenure.serve())
            self._note(claimed)

    async def _delete_builders(self, image: Image) -> None:
        """All but that of a build which is under way. The Image is read anew, since the watch may be behind."""
        prefix = box_prefix(image)
        boxes = [box for box in self._directory.seen_in(image.namespace) if box.name.startswith(prefix)]
        if boxes and (latest := await self._means.cluster.get(Image, image.name, image.namespace)):
            build = latest.status.planned_build
            for box in boxes:
                if not (box.deleting or (build and build.is_running and build.box == box.name)):
                    await self._means.writer.delete(box)

    async def _forget(self, image: Image) -> None:
        """It now has a reference in place of a build."""
        for volume in await caches_of(self._means.cluster, image):
            await self._means.writer.delete(volume)
        await self._means.cluster.patch_status(image, {"build": None})

    async def _expire(self, image: Image) -> float | None:
        plan, build = image.status.plan, image.status.build
        if not (image.spec.build and image.spec.build.ttl and plan and build and build.finished_at):
            return None
        if (left := image.spec.build.ttl - (now() - max(plan.asked_at, build.finished_at)).total_seconds()) > 0:
            return left
        is_named = any(box.spec.image_name == image.name for box in self._directory.seen_in(image.namespace))
        if is_named or image.status.used_by_count or self._is_a_base(image):
            return HOLD.total_seconds()
        await self._means.writer.delete(image, guard=True)
        return None

    def _is_a_base(self, image: Image) -> bool:
        bases = (base for each in self._images.values() if each.status.plan for base in each.status.plan.bases)
        return any(base.image == image.name and image.status.has_had(base.version) for base in bases)
