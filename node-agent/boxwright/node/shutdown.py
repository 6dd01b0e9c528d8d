"""Stops every VM of a node whose agent has stopped. Disks are kept, and the next agent starts the boxes again."""

import argparse
import asyncio
import contextlib
from pathlib import Path

from boxwright.node.boxes.stopping import stop_run
from boxwright.node.boxes.survivors import Survivor, find_survivors
from boxwright.node.network import stop_workers
from boxwright.node.state import claim_state
from boxwright.node.vmm.jail import Jails, VmmError
from boxwright.node.volumes.shares import Shares
from boxwright.protocol.errors import GuestError


async def stop_everything(state: Path) -> None:
    jails = Jails(state, kit=Path())  # No VMM starts here, so there is no kit to give one.
    survivors = await find_survivors(state, jails)
    await asyncio.gather(*map(_stop, survivors.values()))
    await Shares(state, jails.cgroup).close()
    await stop_workers(state, jails.cgroup)
    if jails.cgroup:
        jails.cgroup.remove()


async def _stop(survivor: Survivor) -> None:
    if survivor.vm and survivor.vm.alive:
        survivor.vm.jail.freeze(False)
        with contextlib.suppress(OSError, GuestError, VmmError):  # The agent may have ended in the middle of a save.
            await survivor.vm.release()
        await stop_run(survivor.folder, survivor.vm, "the node was shut down")
    elif survivor.vm:
        await survivor.vm.jail.destroy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--state-dir", type=Path, required=True)
    parser.add_argument("--wait", type=float, default=0, metavar="SECONDS", help="for an agent that is still stopping")
    options = parser.parse_args()
    asyncio.run(stop_everything(claim_state(options.state_dir, options.wait)))
