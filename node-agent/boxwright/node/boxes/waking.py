"""Giving a paused box a VM with its saved memory. A new copy with memory is such a box."""

from boxwright.aio.waiting import in_thread
from boxwright.crds.box import Box, BoxSpec
from boxwright.crds.lifecycle import MEMORY_NOT_RESTORABLE
from boxwright.crds.resource import now
from boxwright.crds.units import format_quantity
from boxwright.monitoring.metrics import stage
from boxwright.node.boxes.attempt import Attempt
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.record import BoxFolder, Pause
from boxwright.node.boxes.services import Services
from boxwright.node.run import Run, boot_id
from boxwright.node.saves import Memory, Save, SaveError
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import DISK, VmmError


class Waker:
    def __init__(self, folder: BoxFolder, services: Services, attempt: Attempt) -> None:
        self._folder = folder
        self._record = folder.record
        self._services = services
        self._attempt = attempt
        self._waking: Vm | None = None

    async def wake(self, box: Box) -> Vm:
        """The VM is held. Once it runs, the disk no longer suits the saved memory, so the record says so first."""
        folder, record, pause = self._folder, self._record, self._record.pause
        assert pause
        try:
            save = folder.paused()
            run = self._run_for(box, save, pause)
            volumes = await self._services.volumes.take(box, run.spec.volumes, self._attempt.on_room, grow=False)
            if obstacle := volumes.obstacle(run.volumes, is_copy=pause.copied):
                raise SaveError(obstacle)
            await self._attempt.take_room(box, run.spec.shape)
            self._attempt.was_costly = True
            # A disk that was just copied has been checked at its source.
            if names := save.checksums.keys() - ({DISK} if folder.has_unsaved_disk else set()):
                await in_thread(save.verify, names)
            await self._attempt.withdraw()
            with stage("resume"):
                vm = await self._services.host.restore(save, folder.disk, volumes.disks)
            await self._services.volumes.reconnect(box, vm, volumes, self._attempt.on_room, is_copy=pause.copied)
        except (SaveError, VmmError) as error:
            way_out = "change spec.restartToken to start the box from its disk"
            raise Problem(MEMORY_NOT_RESTORABLE, f"its memory cannot be restored: {error}; {way_out}") from None
        run.jail, run.volumes = vm.jail.uid, volumes.attachments
        record.run, record.pause, self._waking = run, None, vm
        try:
            if not folder.has_unsaved_disk:
                await folder.save()
        except OSError:
            record.run, record.pause, self._waking = None, pause, None
            await vm.jail.destroy()
            raise
        record.lifetime_start, self._waking = record.lifetime_start or now(), None
        return vm

    async def require_restorable(self, box: Box, source: Save) -> None:
        """Before a box gives up what it has for a copy of the source. A stopped one needs only the disk."""
        if source.manifest.memory and box.spec.state != "Stopped":
            try:
                self._require_fit(box, source.manifest.memory, is_copy=True)
                with source.in_use():
                    await in_thread(source.verify, source.checksums.keys() - {DISK})
            except SaveError as error:
                way_out = "with state: Stopped, only its disk is restored"
                raise Problem("ResetFailed", f"the snapshot's memory cannot be restored: {error}; {way_out}") from None

    async def abandon(self) -> None:
        """End the VM of a wake that was cancelled. An agent that only exits leaves it to the next one."""
        if self._waking:
            await self._waking.jail.destroy()

    def _run_for(self, box: Box, save: Save, pause: Pause) -> Run:
        host, memory = self._services.host, save.manifest.memory
        assert memory
        self._require_fit(box, memory, is_copy=pause.copied)
        run = memory.run.model_copy(update={"boot_id": boot_id(), "vmm_label": host.vmm.label, "restored": True})
        if pause.copied:
            run.copied, run.started_at, run.files_generation, run.halted_by = True, now(), None, None
            run.spec = run.spec.replace(restart_token=box.spec.restart_token)
        return run

    def _require_fit(self, box: Box, memory: Memory, *, is_copy: bool) -> None:
        platform = self._services.host.platform
        if obstacle := memory.needs.obstacle(platform) or (is_copy and _mismatch(box.spec, memory.run.spec)):
            raise SaveError(obstacle)


def _mismatch(spec: BoxSpec, saved: BoxSpec) -> str:
    """A copy never runs with more than its own spec allows."""
    if spec.security != saved.security:
        return "it was saved with other security settings than the box has"
    if spec.volumes != saved.volumes:
        return "it was saved with other volumes than the box has"
    if spec.shape.cpus < saved.shape.cpus or spec.shape.memory < saved.shape.memory:
        return (
            f"it was saved with {saved.shape.cpus} CPUs and {format_quantity(saved.shape.memory)}, which the box lacks"
        )
    return ""
