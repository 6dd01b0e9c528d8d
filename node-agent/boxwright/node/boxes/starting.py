"""Giving a box a VM: a clone of a template, or a spare. A copy first gets its source's state."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from boxwright.aio.waiting import in_thread
from boxwright.crds.box import Box, ResolvedImage
from boxwright.crds.inputs import ENV
from boxwright.crds.likeness import app_of, likeness
from boxwright.crds.resource import now
from boxwright.crds.shape import Shape
from boxwright.monitoring.metrics import stage
from boxwright.node.boxes.attempt import Attempt
from boxwright.node.boxes.identity import identity
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.record import BoxFolder, Pause
from boxwright.node.boxes.services import Services
from boxwright.node.run import Run
from boxwright.node.saves import Save
from boxwright.node.spares.apps import App
from boxwright.node.spares.making import Spare
from boxwright.node.templates import Template
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import IMAGE, VmmError, VolumeDisk

T = TypeVar("T")

_ANSWER_SECONDS = 30

logger = logging.getLogger(__name__)


class Starter:
    """Whatever returns a VM has put its run in the record."""

    def __init__(
        self, folder: BoxFolder, services: Services, attempt: Attempt, show_step: Callable[[Box, str, str], None]
    ) -> None:
        self.template: Path | None = None
        self._folder = folder
        self._record = folder.record
        self._services = services
        self._attempt = attempt
        self._show_step = show_step
        self._fetching: asyncio.Task[Any] | None = None
        self._may_claim = True  # A box that cannot start must not use up one spare after another.

    def give_up_fetching(self) -> None:
        if self._fetching:
            self._fetching.cancel()

    async def start(self, box: Box, is_current: Callable[[], bool]) -> Vm | None:
        """On its disk, or on a blank one if it has none. None if the spec has changed meanwhile."""
        services, record, spec = self._services, self._record, box.spec
        volumes = await services.volumes.take(box, spec.volumes, self._attempt.on_room, grow=True)
        shape = await self._attempt.take_room(box, spec.shape)
        inputs = await services.broker.inputs(box, ENV)
        self._attempt.was_costly = True
        fetching = self._fetch(box, shape, volumes.disks, new_disk=not record.disk_size, may_use_stem=True)
        template = await self._unless_stopped(fetching)
        if not template or not is_current():
            return None

        await self._attempt.withdraw()
        self._folder.path.mkdir(exist_ok=True)
        image = template.image.config
        vm = await services.host.start(
            template, self._folder.disk, partial(identity, box.name, spec, image, inputs.env)
        )
        await services.volumes.mount(box, vm, volumes, self._attempt.on_room)
        run = services.host.new_run(vm, spec, image)
        run.volumes, run.is_from_stem = volumes.attachments, template.is_stem
        self._begin(box, shape, run)
        return vm

    async def claim(self, box: Box) -> Vm | None:
        """A spare for a box that has no disk, if one suits it."""
        spares = self._services.spares
        if not (self._may_claim and self._starts_bare(box) and spares.has_one_for(box)):
            return None
        await self._attempt.quota.take(box.spec.shape)
        env = (await self._services.broker.inputs(box, ENV)).env
        await self._attempt.withdraw()
        if not (spare := spares.claim(box)):
            return None
        self._may_claim = False
        try:
            async with spare.vm.starting(_ANSWER_SECONDS):
                await self._take_over(box, spare, env)
        except VmmError as error:
            logger.warning("%s starts without the spare that it took, since %s", box.key, error)
            return None
        return spare.vm

    async def source_of(self, box: Box) -> Save | None:
        """What the box starts over from, unless that is an image with no app running."""
        status = box.status
        if self._starts_bare(box):
            return await self._started_app(box)
        if status.reset and status.reset.snapshot:
            return await self._services.snapshots.open(box, status.reset.snapshot)
        assert status.origin
        if status.origin.snapshot:
            return await self._services.snapshots.open(box, status.origin.snapshot)
        assert status.origin.parent
        assert box.spec.fork_ref
        return await self._services.forks.save_of(status.origin.parent.uid, box.spec.fork_ref.group or box.uid)

    async def stage(self, box: Box, source: Save, draft: Path) -> Save:
        """The box's own copy of the source. Nothing of the box has changed yet if this fails."""
        manifest, images = source.manifest, self._services.images
        if not manifest.is_of(box.status.image):
            raise Problem("SourceChanged", "its source has moved to another image since it was chosen")
        self._attempt.was_costly = True
        with source.in_use():
            save = await in_thread(source.copy, draft)
        if not images.get(manifest.image):
            await in_thread(save.verify, [IMAGE])
            await images.adopt(manifest.image, draft / IMAGE, manifest.image_config)
        return save

    def install(self, box: Box, save: Save) -> None:
        """Make a staged save the state of a box that has none. With memory, the box is then a paused one."""
        record = self._record
        self._folder.replace_disk(save)
        record.note_disk(box, save.manifest.disk_size)
        if memory := save.manifest.memory:
            record.main = memory.main
            record.pause = Pause(generation=None, restart_token=box.spec.restart_token, copied=True)

    def _starts_bare(self, box: Box) -> bool:
        """Whether it starts over from its image, and not from a snapshot or a parent."""
        status, is_reset = box.status, self._record.was_reset or self._record.disk_size > 0
        return not (status.reset and status.reset.snapshot) and (is_reset or not status.origin)

    async def _started_app(self, box: Box) -> Save | None:
        image, spec = box.status.image, box.spec
        if not (image and app_of(image, spec) and likeness(image, spec)) or spec.state == "Stopped":
            return None
        await self._attempt.take_room(box, spec.shape)
        self._attempt.was_costly = True
        if not (save := await self._unless_stopped(self._fetch_app(box, image))):
            raise Problem("Stopping", "the box was stopped while it started", stalled=False)
        return save

    async def _fetch_app(self, box: Box, image: ResolvedImage) -> Save:
        app = App(await self._fetch(box, box.spec.shape, [], new_disk=True), image, box.spec, box.namespace)
        if not app.folder.exists():
            self._show_step(box, "StartingApp", "running the image's start command for the first time on its node")
        return await self._services.apps.save_for(app)

    async def _take_over(self, box: Box, spare: Spare, env: dict[str, str]) -> None:
        spec, image, self.template = box.spec, spare.template.image.config, spare.template.folder
        try:
            self._services.room.take(box.uid, spec.shape, self._attempt.on_room)
            self._folder.path.mkdir(exist_ok=True)
            spare.disk.replace(self._folder.disk)
        except BaseException:
            spare.disk.unlink()
            raise
        run = self._services.host.new_run(spare.vm, spec, image)
        if spare.started:  # The session thaws it, as it does any copy.
            saved = spare.started.for_box(spec)
            run.spec, run.ready = saved.spec.replace(restart_token=spec.restart_token), saved.ready
            run.main_started = run.restored = run.copied = True
        else:
            await spare.vm.guest.call(identity(box.name, spec, image, env))
        self._begin(box, spec.shape, run)
        self._record.main = spare.started.main if spare.started else None

    def _begin(self, box: Box, shape: Shape, run: Run) -> None:
        record = self._record
        self._folder.has_unsaved_disk |= not record.disk_size
        record.note_disk(box, shape.disk)
        record.lifetime_start, record.run = record.lifetime_start or now(), run

    async def _unless_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        """None if the box was stopped meanwhile."""
        self._fetching = fetching = asyncio.create_task(work)
        try:
            await asyncio.wait([fetching])
        finally:
            self._fetching = None
            if fetching.cancel():
                await asyncio.wait([fetching])
        return None if fetching.cancelled() else fetching.result()

    async def _fetch(
        self, box: Box, shape: Shape, volumes: list[VolumeDisk], *, new_disk: bool, may_use_stem: bool = False
    ) -> Template:
        services, wanted = self._services, box.status.image
        assert wanted
        if not services.images.get(wanted):
            self._show_step(box, "PullingImage", f"pulling {wanted.reference}")
        with stage("image"):
            image = await services.images.ensure(wanted, partial(services.broker.source, box))
        template = services.host.templates.describe(image, shape, new_disk=new_disk, volumes=volumes)
        self.template = template.folder
        if not template.folder.exists():
            if may_use_stem and (stem := services.host.stems.in_place_of(template)):
                return stem
            self._show_step(box, "BuildingTemplate", "booting this image and size for the first time on its node")
        with stage("template"):
            await services.host.templates.ensure(template)
        return template
