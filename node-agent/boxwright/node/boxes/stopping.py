"""The end of a run, with the disk kept whole."""

import asyncio
import contextlib
import logging

from boxwright.crds.resource import now
from boxwright.crds.storage import FROZEN
from boxwright.linux.files import fsync_path
from boxwright.node.boxes import results
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.record import BoxFolder, Record
from boxwright.node.run import Run
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import VmmError
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import MAIN_PROCESS, Shutdown, Wait

GRACE_SECONDS = 10
_FLUSH_SECONDS = 120
_RESULT_SECONDS = 10

logger = logging.getLogger(__name__)


def require_unfrozen(vm: Vm) -> None:
    """Even a stop waits for room, since the guest has writes that it could not flush."""
    if vm.alive and vm.jail.is_frozen:
        raise Problem(FROZEN, "the node's disk is nearly full; the box is frozen, and goes on once there is room")


async def stop_run(folder: BoxFolder, vm: Vm, cause: str) -> None:
    """Shut the guest down, note how its processes ended, and end the run."""
    assert folder.record.run
    folder.record.run.stopping = True
    with contextlib.suppress(OSError):  # A full disk is no reason to keep a box running.
        await folder.save()
    await shut_down(vm)
    require_unfrozen(vm)
    with contextlib.suppress(OSError, GuestError):
        async with asyncio.timeout(_RESULT_SECONDS):
            await _collect_results(folder.record, vm, cause)
    await end_run(folder, vm, cause)


async def abandon(vm: Vm, run: Run | None) -> None:
    """End a VM whose own disk is of no more use. What it has written to Volumes must still reach them."""
    if vm.alive and run and not all(each.mount.read_only for each in run.volumes):
        vm.jail.wants_last_share = True
        with contextlib.suppress(OSError, GuestError, VmmError):  # It may be in the middle of a save.
            await vm.release()
        await shut_down(vm, grace=0)
    await vm.jail.destroy()


async def shut_down(vm: Vm, grace: float = GRACE_SECONDS) -> None:
    """Have the guest end its processes and flush its disk. One that does not answer gets no more time."""
    try:
        async with asyncio.timeout(grace + _FLUSH_SECONDS):
            await vm.guest.call(Shutdown(grace=grace))
    except (OSError, GuestError) as error:
        logger.warning("The guest in jail %d did not shut down cleanly: %r", vm.jail.uid, error)


async def end_run(folder: BoxFolder, vm: Vm | None, cause: str) -> None:
    """Destroy the VM or the paused memory, and mark whatever still ran in it as ended by `cause`."""
    if vm:
        await vm.jail.destroy()
    record = folder.record
    if entry := record.running_exec:
        record.execs[-1] = entry.replace(state="Interrupted", error=cause, finished_at=now())
    if record.main and record.main.running:
        record.main = record.main.replace(running=False, error=cause, finished_at=now())
    record.run = record.pause = None
    with contextlib.suppress(FileNotFoundError):  # The next start says that the disk is lost.
        await asyncio.to_thread(fsync_path, folder.disk)
    await folder.save()
    await asyncio.to_thread(folder.tidy)


async def _collect_results(record: Record, vm: Vm, cause: str) -> None:
    if record.main and record.main.running:
        record.main = results.main_status((await vm.guest.call(Wait(id=MAIN_PROCESS))).process)
    if entry := record.running_exec:
        entry = results.finished_exec(entry, await vm.guest.call(Wait(id=results.exec_id(entry.name))))
        was_cut_short = entry.signal in ("SIGTERM", "SIGKILL") and not entry.timed_out
        record.execs[-1] = entry.replace(state="Interrupted", error=cause) if was_cut_short else entry
