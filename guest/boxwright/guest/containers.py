"""What buildah and Docker need of a privileged box. No other box pays for any of it."""

import contextlib
import os
from pathlib import Path

from boxwright.guest import ext4
from boxwright.linux import mounts
from boxwright.linux.cgroups import Cgroup
from boxwright.protocol.containers import MODPROBE

# Each engine stacks its layers in an overlay, which cannot be written on top of the box's own.
_STORES = ("/var/lib/containers/storage", "/var/lib/containerd", "/var/lib/docker")


def allow_containers(cgroups: Cgroup) -> None:
    """Call this in the workload's namespaces, once it has the VM's devices and settings."""
    Path("/proc/sys/kernel/modprobe").write_text(f"/{MODPROBE}")
    cgroups.write("cgroup.subtree_control", "+cpu +cpuset +io")
    for path in _STORES:
        with contextlib.suppress(OSError):  # Whatever the workload has made of /var, its disk must still start.
            os.makedirs(path, exist_ok=True)
            if not os.listdir(path):
                _mount_bare_disk(Path(path))


def _mount_bare_disk(path: Path) -> None:
    """Cover `path` with a folder of the box's disk that is no part of the overlay."""
    os.close(ext4.mount("/dev/vda", path))
    try:
        (folder := path / "stores" / path.name).mkdir(mode=0o711, parents=True, exist_ok=True)
        tree = mounts.clone_tree(folder)
    finally:
        mounts.unmount(path)
    mounts.attach(tree, path)
    mounts.change_flags(path, remove=mounts.NO_DEVICES)
