"""The host's limits on VMMs, which need cgroup v2."""

import hashlib
import logging
from pathlib import Path

from boxwright.linux.cgroups import Cgroup

_CONTROLLERS = "+cpu +memory +pids"
_VMM_MEMORY = 256 << 20  # Beyond the guest's RAM: the VMM itself, and page cache for its disks.
_VMM_THREADS = 128
_CPU_PERIOD = 100_000

logger = logging.getLogger(__name__)


def open_node_cgroup(state: Path) -> Cgroup | None:
    """The group of one node's VMMs. It is outside the agent's own, so that they outlive the agent."""
    try:
        top = Cgroup("/sys/fs/cgroup")
        top.write("cgroup.subtree_control", _CONTROLLERS)
    except OSError as error:
        logger.warning("Host-side limits on VMs are off, since cgroup v2 is not usable here: %s", error)
        return None
    group = top.child(f"boxwright-{hashlib.sha256(bytes(state.resolve())).hexdigest()[:12]}")
    group.write("cgroup.subtree_control", _CONTROLLERS)
    return group


def apply_limits(group: Cgroup, *, cpus: int, memory: int) -> None:
    group.write("memory.max", memory + memory // 64 + _VMM_MEMORY)
    group.write("pids.max", cpus + _VMM_THREADS)
    group.write("cpu.max", f"{(cpus + 1) * _CPU_PERIOD} {_CPU_PERIOD}")  # One more, for the device threads.
