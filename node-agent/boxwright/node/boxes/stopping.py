"""The end of a run, with the disk kept whole."""

import asyncio
import logging

from boxwright.crds.resource import now
from boxwright.linux.files import fsync_path
from boxwright.node.boxes.record import BoxFolder
from boxwright.node.vm import Vm
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import Shutdown

GRACE_SECONDS = 10
_FLUSH_SECONDS = 120

logger = logging.getLogger(__name__)


async def shut_down(vm: Vm) -> None:
    """Have the guest end its processes and flush its disk. One that does not answer gets no more time."""
    try:
        async with asyncio.timeout(GRACE_SECONDS + _FLUSH_SECONDS):
            await vm.guest.call(Shutdown(grace=GRACE_SECONDS))
    except (OSError, GuestError) as error:
        logger.warning("The guest in jail %d did not shut down cleanly: %r", vm.jail.uid, error)


async def end_run(folder: BoxFolder, vm: Vm | None, cause: str) -> None:
    """Destroy the VM, and mark whatever still ran in it as ended by `cause`."""
    if vm:
        await vm.jail.destroy()
    await asyncio.to_thread(fsync_path, folder.disk)
    record = folder.record
    if record.execs and record.execs[-1].state == "Running":
        record.execs[-1] = record.execs[-1].replace(state="Interrupted", error=cause, finished_at=now())
    if record.main and record.main.running:
        record.main = record.main.replace(running=False, error=cause, finished_at=now())
    record.run = None
    await folder.save()
