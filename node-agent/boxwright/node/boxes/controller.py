"""Decides when a box is looked at, lets requests and copies in between, and reports how it is."""

import asyncio
from pathlib import Path
from typing import NoReturn

from boxwright.aio.waiting import wait_for_event
from boxwright.crds.box import Box
from boxwright.crds.box_status import EgressStatus
from boxwright.crds.quota import OVER_QUOTA
from boxwright.crds.resource import now
from boxwright.crds.shape import Shape
from boxwright.node.boxes.attempt import Attempt
from boxwright.node.boxes.driver import Driver
from boxwright.node.boxes.moving import Mover
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.boxes.quota import QuotaClaim
from boxwright.node.boxes.record import BoxFolder
from boxwright.node.boxes.refusals import RefusalLog
from boxwright.node.boxes.reporter import Reporter
from boxwright.node.boxes.services import Services
from boxwright.node.boxes.session import Session
from boxwright.node.boxes.status import describe
from boxwright.node.saves import Save
from boxwright.node.vm import Vm

_FIRST_RETRY, _LONGEST_RETRY = 0.25, 5.0
_LONGEST_COSTLY_RETRY = 60.0  # When each try starts a VM, a download or a save.
_PING_SECONDS = 30.0


class BoxController:
    """Each pass looks at how things are, and not at what happened. So an agent can restart between any two steps."""

    def __init__(self, box: Box, folder: BoxFolder, vm: Vm | None, services: Services) -> None:
        self._folder = folder
        self._record = folder.record
        self._services = services
        self.refusals = RefusalLog(folder.record.egress, self._show_refusals)
        self.reporter = Reporter(services.cluster, services.events, box, services.host.pool.is_busy)
        self._changed = asyncio.Event()
        self._passed = asyncio.Event()  # Set, and replaced, at the end of each pass.
        self._turn = asyncio.Lock()  # A pass, or a copy.
        self._quota = QuotaClaim(services.cluster, box, self._changed.set)
        self._mover = Mover(box, folder, services, self._changed.set)
        self._attempt = Attempt(folder.record, services.room, self._quota, self._changed.set, self._mover.withdraw)
        self._driver = Driver(
            box, folder, vm, services, self._attempt, self._mover, self._show_step, self._report, self._changed.set
        )
        self._problem: Problem | None = None
        self._count()

    @property
    def box(self) -> Box:
        return self._driver.box

    @property
    def disk(self) -> Path:
        return self._folder.disk

    @property
    def vmm_pid(self) -> int | None:
        session = self._session
        return session.vm.jail.pid if session and session.vm.alive else None

    @property
    def _session(self) -> Session | None:
        return self._driver.session

    def in_use(self) -> list[Path]:
        assert self.box.status.image
        image = self._services.images.folder_of(self.box.status.image)
        return [image, self._driver.template] if self._driver.template else [image]

    def update(self, box: Box) -> None:
        self.reporter.see(box)
        self._quota.see(box)
        self._mover.see(box)
        is_told = (box.status.reset, box.is_leaving) != (self.box.status.reset, self.box.is_leaving)
        if box.metadata.generation > self.box.metadata.generation or is_told:
            self._driver.update(box)
            self._changed.set()

    async def open(self, *, is_use: bool) -> Vm:
        """The VM, once it can serve a request. A use wakes a box that dozes. Raises a Problem."""
        if is_use:
            self._driver.idleness.note_use()
        has_waited = False
        while not (self._session and self._session.vm.alive and not self._session.is_held):
            is_held = self._session is not None and self._session.is_held
            may_wake = is_use and self._record.pause and self.box.spec.state == "Running" and not self._record.halt
            if not (is_held or may_wake):
                raise Problem("NotRunning", "the box is paused" if self._record.pause else "the box is not running")
            if has_waited and self._problem and (self._problem.stalled or self._problem.reason == OVER_QUOTA):
                raise self._problem.with_traceback(None)
            if may_wake and not self._driver.is_wanted:
                self._driver.is_wanted = True
                self._changed.set()
            has_waited = await self._passed.wait()
        return self._session.vm

    async def copy(self, draft: Path, *, memory: bool, flush: bool) -> Save:
        """See `CopyBox`."""
        async with self._turn:
            return await self._driver.copy(draft, memory=memory, flush=flush)

    async def run(self) -> None:
        """Cancelling this leaves the VM running."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.reporter.run())
                tasks.create_task(self._quota.run())
                await self._keep_converging()
        finally:
            self.refusals.close()
            await self._mover.close()
            if self._session:
                await self._session.close()

    async def destroy(self) -> None:
        """Call it once `run` has been cancelled."""
        await self._driver.abandon()
        async with self._turn:
            self._driver.session, self._record.pause, self._record.disk_size = None, None, 0
            self._passed.set()
            await self._services.egress.remove(self.box.uid)
            await self._folder.remove()
        self._services.room.hold(self.box.uid, None)

    async def _keep_converging(self) -> NoReturn:
        retry, in_doubt = _FIRST_RETRY, False
        while True:
            async with self._turn:
                self._changed.clear()
                self._problem = problem = await self._pass(self.box, in_doubt)
                await self._mover.follow(self.box, problem)
            self._passed.set()
            self._passed = asyncio.Event()
            if self._session and not self._session.vm.alive:
                continue
            pauses = []
            if problem:
                await asyncio.sleep(_FIRST_RETRY)
                pauses.append(retry)
                retry = min(retry * 2, _LONGEST_COSTLY_RETRY if self._attempt.was_costly else _LONGEST_RETRY)
            else:
                retry = _FIRST_RETRY
                if self._session:
                    pauses.append(min(_PING_SECONDS, self._driver.idleness.seconds_left(self.box.spec)))
            if not self._record.has_expired and (expiry := self._record.expiry(self.box.spec)):
                pauses.append((expiry - now()).total_seconds())
            woken = await wait_for_event(self._changed, min(pauses, default=None))
            in_doubt = not woken or problem is not None

    async def _pass(self, box: Box, in_doubt: bool) -> Problem | None:
        problem, self._attempt.was_costly = None, False
        try:
            try:
                await self._driver.converge(box, in_doubt)
            finally:
                if self._folder.has_unsaved_disk:  # No status may speak of a disk that a crash would lose.
                    await self._folder.save()
        except Exception as error:
            problem = explain(error)
            if self._session and isinstance(error, ConnectionError):  # Often the first sign of a VM's end.
                await wait_for_event(self._session.vm.jail.ended, 1)
        self._count()
        self._quota.hold(self._record.run.spec.shape if self._record.run else None, is_trying=problem is not None)
        if self._session and not self._session.vm.alive:
            return problem
        self._report(box, problem)
        try:
            await self._folder.save()
            if self._folder.has_spent_memory:
                await asyncio.to_thread(self._folder.tidy)
        except OSError as error:
            self._report(box, problem := explain(error))
        return problem

    def _show_refusals(self, status: EgressStatus, message: str) -> None:
        self._record.egress = status
        self._services.events.warning(self.box, "EgressRefused", message)
        self._changed.set()

    def _count(self) -> None:
        record = self._record
        shape = record.run.spec.shape if record.run else Shape(0, 0, 0)
        held = Shape(shape.cpus, shape.memory, record.disk_size)
        self._services.room.hold(self.box.uid, held if record.disk_size else None)
        self._services.volumes.hold(self.box.uid, self.box.name, record.volumes)

    def _show_step(self, box: Box, reason: str, message: str) -> None:
        """Unless this is one more try at something that failed, whose cause is of more use to show."""
        shown = self.reporter.wanted
        if not shown.holds("Stalled") or shown.observed_generation != box.metadata.generation:
            self._report(box, Problem(reason, message, stalled=False))

    def _report(self, box: Box, problem: Problem | None) -> None:
        previous = self.reporter.wanted
        status = describe(box, self._record, problem, previous)
        if problem and problem.reason in ("DiskLost", "RecordUnreadable"):
            status = status.replace(phase="Failed", execs=status.execs or previous.execs)
        self.reporter.report(self._mover.shown(status, previous))
