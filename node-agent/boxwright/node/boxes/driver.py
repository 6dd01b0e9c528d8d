"""Takes one box from how it is to how its spec asks it to be."""

import contextlib
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from boxwright.crds.box import Box
from boxwright.node.boxes import lifetime
from boxwright.node.boxes.attempt import Attempt
from boxwright.node.boxes.moving import Mover
from boxwright.node.boxes.network import NetworkKeeper
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.boxes.record import BoxFolder, Halt
from boxwright.node.boxes.saving import Saver
from boxwright.node.boxes.services import Services
from boxwright.node.boxes.session import Session
from boxwright.node.boxes.starting import Starter
from boxwright.node.boxes.stopping import abandon, end_run, require_unfrozen, stop_run
from boxwright.node.boxes.waking import Waker
from boxwright.node.run import Run, boot_id
from boxwright.node.saves import Save
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import VmmError
from boxwright.node.volumes.refusals import refuse_to_copy

logger = logging.getLogger(__name__)


class Driver:
    """It has the box's VM. The caller lets only one of `converge` and `copy` run at a time."""

    def __init__(
        self,
        box: Box,
        folder: BoxFolder,
        vm: Vm | None,
        services: Services,
        attempt: Attempt,
        mover: Mover,
        show_step: Callable[[Box, str, str], None],
        report: Callable[[Box, Problem], None],
        on_change: Callable[[], None],
    ) -> None:
        self.box = box
        self._folder = folder
        self._record = folder.record
        self._services = services
        self._attempt = attempt
        self._mover = mover
        self._show_step = show_step
        self._report = report
        self._on_change = on_change
        self._starter = Starter(folder, services, attempt, show_step)
        self._waker = Waker(folder, services, attempt)
        self._saver = Saver(folder, services)
        self.idleness = lifetime.Idleness()
        self.is_wanted = False  # By a request, while it dozed.
        self.session = self._follow(vm) if vm and self._record.run else None
        self._may_be_held = self.session is not None  # An earlier agent may have ended in the middle of a save.

    @property
    def template(self) -> Path | None:
        return self._starter.template

    def update(self, box: Box) -> None:
        self.box = box
        if self.session:
            self.session.network.update(box)
        if box.spec.state == "Stopped":
            self._starter.give_up_fetching()

    async def copy(self, draft: Path, *, memory: bool, flush: bool) -> Save:
        box, session = self.box, self.session
        if self._folder.damage or self._mover.is_arriving or box.accepted_reset != self._record.reset_token:
            raise Problem("BoxNotReady", f"the box {box.name} is starting over, or has no usable disk")
        if memory:
            refuse_to_copy(self._record.volumes)
        if not (session and session.vm.alive):
            await self._mover.mend(box, self._attempt)
            return await self._saver.copy_at_rest(box, draft, memory=memory)
        require_unfrozen(session.vm)
        try:
            await self._release()
            return await self._saver.copy_running(box, session, draft, self._release, memory=memory, flush=flush)
        finally:
            self._on_change()

    async def abandon(self) -> None:
        """End whatever VM it has, whose disk is of no more use."""
        await self._waker.abandon()
        if self.session:
            await self.session.close()
            await abandon(self.session.vm, self.session.run)
            await self._services.volumes.settle(self.box, self.session.run.volumes)

    async def converge(self, box: Box, in_doubt: bool) -> None:
        folder, record, spec = self._folder, self._record, box.spec
        if folder.damage:
            raise Problem("RecordUnreadable", f"the disk is kept, but the node {folder.damage}")
        self._attempt.was_costly = self._mover.is_arriving
        await self._mover.arrive(box)
        if record.run and not (self.session and self.session.vm.alive):
            await self._note_death(record.run)
        hindrance = await self._follow_reset(box)
        if self.session:
            require_unfrozen(self.session.vm)
        if lifetime.asks_for_a_break(spec, record):
            await self._stop(box)
            record.halt = record.lifetime_start = None
        lifetime.apply_ttl(spec, record)
        goal = self._mover.goal(lifetime.goal(spec, record))
        if goal == "Stopped" or (self.session and self.session.run.stopping):
            await self._stop(box)
        await self._release()
        if hindrance:
            if hindrance.stalled and goal == "Paused" and self.session and record.suits(box.status.image):
                await self._pause(box, self.session, is_asked_for=True)
            raise hindrance
        if not self.session:
            await self._bring_up(box, goal)
        elif in_doubt:
            await self.session.ping()
        if session := self.session:
            self._attempt.was_costly, self.is_wanted = False, False
            try:
                await self._services.volumes.serve(box, session.vm, session.run.volumes, self._on_change)
                await session.advance(box, partial(self._services.broker.inputs, box))
            except Problem:  # A box that is stuck can be paused all the same, and says so again when it resumes.
                if goal != "Paused":
                    raise
            if goal == "Paused" or await self.idleness.has_lasted(box.spec, session):
                await self._pause(box, session, is_asked_for=goal == "Paused")

    async def _release(self) -> None:
        if self.session and (self.session.is_held or self._may_be_held):
            try:
                await self.session.release(self.box, partial(self._services.broker.inputs, self.box))
            except VmmError as error:
                if self.session.run.restored:
                    raise
                raise Problem("GuestNotResponding", str(error)) from None  # It has run, so this is no failed start.
        self._may_be_held = False

    async def _bring_up(self, box: Box, goal: lifetime.Goal) -> None:
        folder, record = self._folder, self._record
        if goal == "Running" and (self.is_wanted or not record.is_dozing(box)):
            await self._mover.mend(box, self._attempt)
        is_lost = (box.status.started_at and folder.is_new) or (record.disk_size and not folder.disk.exists())
        if is_lost and goal != "Stopped":
            raise Problem("DiskLost", "the node no longer has this box's disk; delete the box and create it again")
        vm = await self._starter.claim(box) if goal == "Running" and not record.disk_size else None
        if not record.disk_size and not is_lost and (source := await self._starter.source_of(box)):
            async with folder.draft() as draft:
                self._starter.install(box, await self._starter.stage(box, source, draft))
        if goal == "Stopped":
            await self._stop(box)
        elif not (vm or record.pause or record.halt):
            vm = await self._starter.start(box, lambda: self.box is box)
        elif not vm and goal == "Running" and (self.is_wanted or not record.is_dozing(box)):
            vm = await self._waker.wake(box)
        if vm:
            self.session = self._follow(vm)
            self.idleness.note_use()
            with self._services.host.pool.busy():  # A restored guest's first steps are much of its start.
                await self._release()

    async def _pause(self, box: Box, session: Session, *, is_asked_for: bool) -> None:
        session.is_held = True  # With no await since the look at its idleness, so no request can slip in.
        self._attempt.was_costly = True
        try:
            await self._saver.pause(box, session, wakes_at_once=self._mover.is_on_its_way)
        except Exception as error:
            await self._release()
            problem = Problem("PauseFailed", f"the box goes on running, since {explain(error).message}")
            if is_asked_for:
                raise problem from None
            self.idleness.note_use()  # The failure must not keep anyone from using the box.
            self._services.events.warning(box, problem.reason, problem.message)
            return
        try:
            await session.close()
            await session.vm.jail.destroy()
        finally:
            if not session.vm.alive:
                await self._let_go()

    async def _stop(self, box: Box) -> None:
        if self._record.pause:
            await self._end(None, "the box was stopped")
        if not (session := self.session):
            return
        self._report(box, Problem("Stopping", "ending the box's processes", stalled=False))
        with contextlib.suppress(Exception):  # A guest that does not answer is stopped by force.
            await self._release()
            await self._services.volumes.serve(box, session.vm, session.run.volumes, self._on_change)
        await session.close()
        try:
            await stop_run(self._folder, session.vm, "the box was stopped")
        finally:
            if not session.vm.alive:
                await self._let_go()

    async def _follow_reset(self, box: Box) -> Problem | None:
        """Returns what keeps the box from going on. It can still be stopped, and its ttl still counts."""
        record = self._record
        if record.disk_size and box.accepted_reset != record.reset_token:
            if box.wants_accepted_reset:
                try:
                    await self._reset(box)
                except Exception as error:
                    return explain(error)
            elif record.suits(box.status.image):  # Withdrawn, so it must not strike once its cause is gone.
                record.reset_token = box.accepted_reset
            else:
                return Problem("Resetting", "returning to the image of its disk", stalled=False)
        if not box.awaits_reset:
            return None
        refusal = box.status.reset and box.status.reset.error
        return Problem("ResetFailed" if refusal else "Resetting", refusal or "", stalled=bool(refusal))

    async def _reset(self, box: Box) -> None:
        assert box.status.image
        record = self._record
        self._attempt.was_costly = True
        self._show_step(box, "Resetting", "starting over")
        async with self._folder.draft() as draft:
            # First, so that the disk is still there if this fails.
            if source := await self._starter.source_of(box):
                await self._waker.require_restorable(box, source)
                source = await self._starter.stage(box, source, draft)
            await self._services.images.ensure(box.status.image, partial(self._services.broker.source, box))
            await self._attempt.withdraw()  # Or a move would bring back what is discarded here.
            record.disk_size, record.halt, record.lifetime_start, record.was_reset = 0, None, None, True
            record.files = record.files if source else {}  # A snapshot has them as the workload had left them.
            if self.session:
                await self.session.close()
                await abandon(self.session.vm, self.session.run)
            await self._end(self.session.vm if self.session else None, "the box was reset")
            self._folder.disk.unlink(missing_ok=True)
            if source:
                self._starter.install(box, source)

    async def _note_death(self, run: Run) -> None:
        if self.session:
            await self.session.close()
        vm = self.session.vm if self.session else None
        if run.stopping or run.boot_id != boot_id():  # No fault of the box, which simply starts again.
            await self._end(vm, "the box was stopped" if run.stopping else "the node was restarted")
            return
        last_words = vm.jail.last_words() if vm else ""
        message = "the VM ended unexpectedly" + (f" ({last_words})" if last_words else "")
        logger.warning("%s: %s", self.box.key, message)
        self._record.halt = Halt(reason="Died", message=message, restart_token=run.spec.restart_token)
        await self._end(vm, "the VM ended unexpectedly")

    async def _end(self, vm: Vm | None, cause: str) -> None:
        try:
            await end_run(self._folder, vm, cause)
        finally:
            await self._let_go()

    async def _let_go(self) -> None:
        attached = self.session.run.volumes if self.session else []
        self.session = self._starter.template = None
        await self._services.volumes.settle(self.box, attached)
        await self._services.egress.remove(self.box.uid)

    def _follow(self, vm: Vm) -> Session:
        assert self._record.run
        vm.jail.on_end = vm.jail.on_freeze = self._on_change
        network = NetworkKeeper(self.box, vm, self._services.egress, self._services.broker, self._on_change)
        return Session(vm, self._folder, self._record.run, network, self._on_change)
