"""Brings one box to the state that its spec asks for, and keeps it there."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from boxwright.aio.waiting import wait_for_event
from boxwright.crds.box import Box, BoxSpec
from boxwright.crds.box_status import EgressStatus
from boxwright.crds.inputs import ENV
from boxwright.crds.resource import now
from boxwright.crds.shape import Shape
from boxwright.kube import Cluster, Events
from boxwright.node.boxes.identity import identity
from boxwright.node.boxes.network import NetworkKeeper
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.boxes.record import BoxFolder, Halt, Record, Run, boot_id
from boxwright.node.boxes.refusals import RefusalLog
from boxwright.node.boxes.reporter import Reporter
from boxwright.node.boxes.room import Room
from boxwright.node.boxes.session import Session
from boxwright.node.boxes.status import describe
from boxwright.node.boxes.stopping import end_run, stop_run
from boxwright.node.broker import Broker
from boxwright.node.host import Host
from boxwright.node.images import ImageStore
from boxwright.node.network import Egress
from boxwright.node.templates import Template
from boxwright.node.vm import Vm

_FIRST_RETRY, _LONGEST_RETRY = 0.25, 5.0
_LONGEST_COSTLY_RETRY = 60.0  # When each try starts a VM or a download.
_PING_SECONDS = 30.0


@dataclass(frozen=True)
class Services:
    cluster: Cluster
    events: Events
    broker: Broker
    images: ImageStore
    host: Host
    egress: Egress
    room: Room


class BoxController:
    """Each pass looks at how things are, and not at what happened. So an agent can restart between any two steps."""

    def __init__(self, box: Box, folder: BoxFolder, vm: Vm | None, services: Services) -> None:
        self.box = box
        self._template: Path | None = None
        self._folder = folder
        self._record = folder.record
        self._services = services
        self.refusals = RefusalLog(folder.record.egress, self._show_refusals)
        self._reporter = Reporter(services.cluster, services.events, box)
        self._changed = asyncio.Event()
        self._fetching: asyncio.Task[Template] | None = None
        self._costly = False
        self._session = self._follow(vm, self._record.run) if vm and self._record.run else None
        self._count()

    @property
    def vm(self) -> Vm | None:
        return self._session.vm if self._session and self._session.vm.alive else None

    def in_use(self) -> list[Path]:
        assert self.box.status.image
        image = self._services.images.folder_of(self.box.status.image)
        return [image, self._template] if self._template else [image]

    def update(self, box: Box) -> None:
        self._reporter.see(box)
        if box.metadata.generation > self.box.metadata.generation or box.status.reset != self.box.status.reset:
            self.box = box
            self._changed.set()
            if self._session:
                self._session.network.update(box)
            if self._fetching and box.spec.state == "Stopped":
                self._fetching.cancel()

    async def run(self) -> None:
        """Cancelling this leaves the VM running."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._reporter.run())
                await self._keep_converging()
        finally:
            self.refusals.close()
            if self._session:
                await self._session.close()

    async def destroy(self) -> None:
        """Call it once `run` has been cancelled."""
        if self._session:
            await self._session.close()
            await self._session.vm.jail.destroy()
        await self._services.egress.remove(self.box.uid)
        await self._folder.remove()
        self._services.room.hold(self.box.uid, None)

    async def _keep_converging(self) -> NoReturn:
        retry, in_doubt = _FIRST_RETRY, self._session is not None
        while True:
            self._changed.clear()
            box, problem, self._costly = self.box, None, False
            try:
                try:
                    await self._converge(box, in_doubt)
                finally:
                    if self._folder.has_unsaved_disk:  # No status may speak of a disk that a crash would lose.
                        await self._folder.save()
            except Exception as error:
                problem = explain(error)
                if self._session and isinstance(error, ConnectionError):  # Often the first sign of a VM's end.
                    await wait_for_event(self._session.vm.jail.ended, 1)
            self._count()
            if self._session and not self._session.vm.alive:
                continue
            self._report(box, problem)
            try:
                await self._folder.save()
            except OSError as error:
                self._report(box, problem := explain(error))

            if problem:
                await asyncio.sleep(_FIRST_RETRY)
                pause, retry = retry, min(retry * 2, _LONGEST_COSTLY_RETRY if self._costly else _LONGEST_RETRY)
            else:
                pause, retry = _PING_SECONDS, _FIRST_RETRY
            if self._session and (expiry := self._record.expiry(box.spec)):
                pause = min(pause, (expiry - now()).total_seconds())
            woken = await wait_for_event(self._changed, pause if problem or self._session else None)
            in_doubt = not woken or problem is not None

    async def _converge(self, box: Box, in_doubt: bool) -> None:
        record, spec = self._record, box.spec
        if self._folder.damage:
            raise Problem("RecordUnreadable", f"the disk is kept, but the node {self._folder.damage}")
        if record.run and not (self._session and self._session.vm.alive):
            await self._note_death(record.run)
        if record.disk_size and box.accepted_reset != record.reset_token:
            await self._reset(box)
        if _asks_for_a_break(spec, record):
            if self._session:
                await self._stop(box, self._session)
            record.halt = record.lifetime_start = None
        if not record.halt and (expiry := record.expiry(spec)) and expiry <= now():
            record.halt = Halt(reason="Expired", message="its ttl has run out", restart_token=spec.restart_token)
        if self._session and (record.halt or self._session.run.stopping):
            await self._stop(box, self._session)
        if box.awaits_reset:
            error = box.status.reset and box.status.reset.error
            raise Problem("ResetFailed" if error else "Resetting", error or "", stalled=bool(error))
        if not self._session and spec.state == "Running" and not record.halt:
            await self._start(box)
        elif self._session and in_doubt:
            await self._session.ping()
        if self._session:
            self._costly = False
            await self._session.advance(box, partial(self._services.broker.inputs, box))

    async def _start(self, box: Box) -> None:
        services, record, spec = self._services, self._record, box.spec
        if (box.status.started_at and self._folder.is_new) or (record.disk_size and not self._folder.disk.exists()):
            raise Problem("DiskLost", "the node no longer has this box's disk; delete the box and create it again")
        services.room.take(box.uid, spec.shape, self._changed.set)
        inputs = await services.broker.inputs(box, ENV)
        self._costly = True
        template = await self._template_for(box)
        if not template or self.box is not box:
            return  # The next pass has the newer spec.

        self._folder.path.mkdir(exist_ok=True)
        image = template.image.config
        vm = await services.host.start(
            template, self._folder.disk, partial(identity, box.name, spec, image, inputs.env)
        )
        self._folder.has_unsaved_disk = not record.disk_size
        record.disk_size, record.main, record.reset_token = spec.shape.disk, None, box.accepted_reset
        record.lifetime_start = record.lifetime_start or now()
        record.run = Run(
            jail=vm.jail.uid,
            boot_id=boot_id(),
            vmm=services.host.vmm.name,
            vmm_label=services.host.vmm.label,
            started_at=now(),
            spec=spec.replace(files=[], execs=[]),
            image=image,
        )
        self._session = self._follow(vm, record.run)

    async def _template_for(self, box: Box) -> Template | None:
        """None if the box was stopped meanwhile."""
        self._fetching = fetching = asyncio.create_task(self._fetch(box))
        try:
            await asyncio.wait([fetching])
        finally:
            self._fetching = None
            if fetching.cancel():
                await asyncio.wait([fetching])
        return None if fetching.cancelled() else fetching.result()

    async def _fetch(self, box: Box) -> Template:
        services, wanted = self._services, box.status.image
        assert wanted
        if not services.images.get(wanted):
            self._show_step(box, "PullingImage", f"pulling {wanted.reference}")
        image = await services.images.ensure(wanted, partial(services.broker.source, box))
        template = services.host.templates.describe(image, box.spec.shape, new_disk=not self._record.disk_size)
        self._template = template.folder
        if not template.folder.exists():
            self._show_step(box, "BuildingTemplate", "booting this image and size for the first time on its node")
        await services.host.templates.ensure(template)
        return template

    async def _stop(self, box: Box, session: Session) -> None:
        self._report(box, Problem("Stopping", "ending the box's processes", stalled=False))
        await session.close()
        try:
            await stop_run(self._folder, session.vm, "the box was stopped")
        finally:
            if not session.vm.alive:
                await self._let_go()

    async def _reset(self, box: Box) -> None:
        assert box.status.image
        self._costly = True
        self._show_step(box, "Resetting", "starting over from the image")
        # First, so that the disk is still there if the pull fails.
        await self._services.images.ensure(box.status.image, partial(self._services.broker.source, box))
        record = self._record
        record.disk_size, record.files, record.halt, record.lifetime_start = 0, {}, None, None
        if self._session:
            await self._session.close()
            await self._end(self._session.vm, "the box was reset")
        await self._folder.save()
        self._folder.disk.unlink(missing_ok=True)

    async def _note_death(self, run: Run) -> None:
        if self._session:
            await self._session.close()
        vm = self._session.vm if self._session else None
        if run.stopping or run.boot_id != boot_id():  # No fault of the box, which simply starts again.
            await self._end(vm, "the box was stopped" if run.stopping else "the node was restarted")
            return
        last_words = vm.jail.last_words() if vm else ""
        message = "the VM ended unexpectedly" + (f" ({last_words})" if last_words else "")
        self._record.halt = Halt(reason="Died", message=message, restart_token=run.spec.restart_token)
        await self._end(vm, "the VM ended unexpectedly")

    async def _end(self, vm: Vm | None, cause: str) -> None:
        try:
            await end_run(self._folder, vm, cause)
        finally:
            await self._let_go()

    async def _let_go(self) -> None:
        self._session = self._template = None
        await self._services.egress.remove(self.box.uid)

    def _follow(self, vm: Vm, run: Run) -> Session:
        vm.jail.on_end = self._changed.set
        network = NetworkKeeper(self.box, vm, self._services.egress, self._services.broker, self._changed.set)
        return Session(vm, self._folder, run, network, self._changed.set)

    def _show_refusals(self, status: EgressStatus, message: str) -> None:
        self._record.egress = status
        self._services.events.warning(self.box, "EgressRefused", message)
        self._changed.set()

    def _count(self) -> None:
        record = self._record
        idle = Shape(0, 0, record.disk_size) if record.disk_size else None
        self._services.room.hold(self.box.uid, record.run.spec.shape if record.run else idle)

    def _show_step(self, box: Box, reason: str, message: str) -> None:
        """Unless this is one more try at something that failed, whose cause is of more use to show."""
        shown = self._reporter.wanted
        if not shown.holds("Stalled") or shown.observed_generation != box.metadata.generation:
            self._report(box, Problem(reason, message, stalled=False))

    def _report(self, box: Box, problem: Problem | None) -> None:
        previous = self._reporter.wanted
        status = describe(box, self._record, problem, previous)
        if problem and problem.reason in ("DiskLost", "RecordUnreadable"):
            status = status.replace(phase="Failed", execs=status.execs or previous.execs)
        self._reporter.report(status)


def _asks_for_a_break(spec: BoxSpec, record: Record) -> bool:
    """Whether the spec stops or restarts the box, either of which also ends a halt."""
    last = record.halt or (record.run.spec if record.run else None)
    return spec.state == "Stopped" or (last is not None and last.restart_token != spec.restart_token)
