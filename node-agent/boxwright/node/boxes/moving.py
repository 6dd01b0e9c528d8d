"""A box's part in the bucket: it is put there whenever it rests, and taken from there when it has been moved."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from pydantic import ValidationError

from boxwright.aio.waiting import in_thread
from boxwright.crds.box import Box, BoxStatus
from boxwright.crds.image import is_loaded
from boxwright.crds.resource import READY, RECONCILING, STALLED, now
from boxwright.crds.storage import NO_ROOM, in_bucket
from boxwright.kube import KubeError
from boxwright.node.boxes.attempt import Attempt
from boxwright.node.boxes.lifetime import Goal
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.boxes.record import BoxFolder, Record
from boxwright.node.boxes.services import Services
from boxwright.node.bucket.publication import Publication
from boxwright.node.saves import Manifest, SaveError
from boxwright.node.saves.packing import Parcel
from boxwright.node.vmm.base import DISK, IMAGE

_REST_SECONDS = 1.0  # Many a pause is over by then.
_HANDOVER_SECONDS = 30.0
_FIRST_RETRY, _LONGEST_RETRY = 5.0, 600.0


class Mover:
    def __init__(self, box: Box, folder: BoxFolder, services: Services, on_change: Callable[[], None]) -> None:
        self._folder = folder
        self._record = folder.record
        self._services = services
        self._on_change = on_change
        self._publication = Publication(services.cluster, services.bucket, box)
        self.withdraw = self._publication.withdraw
        # What the node has of a box that has been away is out of date.
        is_missing = folder.is_new or folder.record.moves != box.moves
        self._arriving = in_bucket(box.status.storage) if is_missing else None
        self._leaving: asyncio.Task[NoReturn] | None = None
        self._is_leaving = box.is_leaving
        self._must_rest = False

    def see(self, box: Box) -> None:
        self._publication.see(box)
        self._is_leaving = box.is_leaving

    def goal(self, wanted: Goal) -> Goal:
        return "Paused" if self.is_on_its_way and wanted == "Running" else wanted

    @property
    def is_on_its_way(self) -> bool:
        return self._must_rest and self._is_leaving

    @property
    def is_arriving(self) -> bool:
        return self._arriving is not None

    async def arrive(self, box: Box) -> None:
        """Take over the box's disk, memory and record, if they are in the bucket and not here."""
        if not (storage := self._arriving):
            return
        folder, services = self._folder, self._services
        async with folder.draft() as draft:
            save, text = await services.bucket.download(box, box.uid, storage.id or "", draft)
            try:
                record = Record.model_validate_json(text or "")
            except ValidationError:
                raise SaveError("it was stored by a later release") from None
            if save:
                if save.manifest.image == box.status.image:
                    await services.images.adopt(save.manifest.image, draft / IMAGE, save.manifest.image_config)
                folder.replace_disk(save)
        vars(self._record).update(vars(record), moves=box.moves)
        await folder.save()
        self._arriving = None

    async def mend(self, box: Box, attempt: Attempt) -> None:
        """Take a resting box from the bucket if the node's own copy is damaged. If both are, its use will say so."""
        folder, storage = self._folder, in_bucket(self._publication.holder.status.storage)
        if not storage or await in_thread(folder.is_whole):
            return
        attempt.was_costly = True
        with contextlib.suppress(SaveError):
            async with folder.draft() as draft:
                save, _ = await self._services.bucket.download(box, box.uid, storage.id or "", draft)
                if save:
                    await in_thread(folder.mend, save)
                    self._services.events.warning(box, "Mended", "its state was damaged, and came back from the bucket")

    def shown(self, status: BoxStatus, previous: BoxStatus) -> BoxStatus:
        """Until the record has arrived, the last node's report is the truth."""
        if not self._arriving:
            return status
        still_true = (each for each in previous.conditions if each.observed_generation == status.observed_generation)
        kept = {each.type: each for each in still_true if each.type not in (READY, RECONCILING, STALLED)}
        conditions = [kept.get(each.type, each) for each in status.conditions]
        return previous.replace(observed_generation=status.observed_generation, conditions=conditions)

    async def follow(self, box: Box, problem: Problem | None) -> None:
        """Call it after each pass."""
        if self._is_leaving and not self._leaving:
            self._leaving = asyncio.create_task(self._keep_leaving(box))
        elif not self._is_leaving:
            await self._stay()
        folder, record = self._folder, self._record
        is_lost = folder.damage or (box.status.started_at and folder.is_new) or folder.has_unsaved_disk
        if record.run or self._arriving or is_lost or not (record.disk_size or self._may_leave_empty(box)):
            return
        if self.is_on_its_way or not problem or problem.reason == NO_ROOM:  # Otherwise it keeps trying to start.
            version = hashlib.sha256(record.model_dump_json(exclude={"moves", "egress"}).encode()).hexdigest()[:16]
            pack = partial(self._pack, box, record.model_copy(deep=True))
            delay = 0 if self._is_leaving or self._publication.is_public else _REST_SECONDS
            await self._publication.offer(version, pack, obstacle=self._obstacle(), delay=delay)

    async def close(self) -> None:
        await self._stay()
        await self._publication.close()

    def _obstacle(self) -> str | None:
        """Its spec may no longer name a Volume that its memory still has mounted."""
        bound = next((each.mount.name for each in self._record.volumes if each.type != "s3"), None)
        return bound and f"it has the Volume {bound} mounted"

    def _may_leave_empty(self, box: Box) -> bool:
        """Whether a box that has yet to start could do so elsewhere."""
        origin, image = box.status.origin, box.status.image
        needs_this_node = origin.parent if origin else image and is_loaded(image.repository)
        return self._is_leaving and not needs_this_node

    async def _pack(self, box: Box, record: Record) -> tuple[Parcel | None, str]:
        parcel = None
        if record.pause:
            parcel = await asyncio.to_thread(Parcel.of_save, self._folder.paused())
        elif record.disk_size:
            assert box.status.image
            image = await self._services.images.ensure(box.status.image, partial(self._services.broker.source, box))
            manifest = Manifest(
                taken_at=now(),
                image=box.status.image,
                image_config=image.config,
                disk_size=record.disk_size,
                memory=None,
            )
            parcel = await asyncio.to_thread(Parcel.of, manifest, {DISK: self._folder.disk, IMAGE: image.disk}, {})
        return parcel, record.model_dump_json()

    async def _keep_leaving(self, box: Box) -> NoReturn:
        """A box that is meant to run is held up only while that gets it somewhere."""
        publication, retry = self._publication, _FIRST_RETRY
        while True:
            try:
                await self._services.bucket.check(box)
                obstacle = self._obstacle()
            except Exception as error:
                obstacle = explain(error).message
            if obstacle and self._record.run:
                with contextlib.suppress(KubeError, Problem):
                    await publication.bind(obstacle)
            elif not obstacle:
                self._hold(True)
                if not publication.is_public:
                    await publication.settled.wait()
                if publication.is_public:
                    await asyncio.sleep(_HANDOVER_SECONDS)
                self._hold(False)
            await asyncio.sleep(retry)
            retry = min(retry * 2, _LONGEST_RETRY)

    def _hold(self, must_rest: bool) -> None:
        self._must_rest = must_rest
        self._on_change()

    async def _stay(self) -> None:
        if self._leaving:
            self._leaving.cancel()
            await asyncio.wait([self._leaving])
        self._leaving, self._must_rest = None, False
