"""The file tree that the workload sees: the image under the writable disk, with a container's /proc, /dev and /sys."""

import contextlib
import os
import stat
import time
from pathlib import Path

from boxwright.guest import ext4
from boxwright.linux import mounts
from boxwright.linux.files import keeping_times
from boxwright.protocol.images import RENAMES
from boxwright.protocol.volumes import DISK_SERIAL

DISK = Path("/run/disk")
HOST_FILES = ("/etc/hostname", "/etc/hosts", "/etc/resolv.conf")
STAGE = Path("/run/stage")

_IMAGE = Path("/run/image")
_ROOT = Path("/run/root")
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
# The parts of /proc through which root, with no capability at all, could take over the kernel.
_GUARDED = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs")


def mount_disk() -> None:
    """Call this in the agent's own namespace."""
    _mount_image()
    os.close(ext4.mount("/dev/vda", DISK))

    upper, work = DISK / "upper", DISK / "work"
    if not upper.exists():  # The overlay's root takes its owner and mode from here.
        image_root = _IMAGE.stat()
        work.mkdir(exist_ok=True)
        upper.mkdir()
        os.chown(upper, image_root.st_uid, image_root.st_gid)
        upper.chmod(stat.S_IMODE(image_root.st_mode))
    layers = f"lowerdir={_IMAGE},upperdir={upper},workdir={work},redirect_dir=on,xino=on"
    mounts.mount("overlay", _ROOT, flags=mounts.NO_DEVICES, options=layers)


def _mount_image() -> None:
    is_a_disk = os.path.exists("/dev/vdb") and "vdb" not in volume_disks()
    source, options = ("/dev/vdb", "") if is_a_disk else ("/dev/pmem1", "dax=always")
    while not os.path.exists(source):  # Unlike a disk, it appears some time after its driver has loaded.
        time.sleep(0.002)
    mounts.mount("erofs", _IMAGE, source=source, flags=mounts.READ_ONLY, options=options)


def volume_disks() -> list[str]:
    """Their names in /dev, in the host's order."""
    names = {serial.read_text(): serial.parent.name for serial in Path("/sys/block").glob("vd*/serial")}
    return [names[serial] for number in range(len(names)) if (serial := DISK_SERIAL.format(number)) in names]


def stage_host_files() -> dict[str, int]:
    """Returns a descriptor for each, through which to write it."""
    (STAGE / "etc").mkdir(parents=True)
    return {path: os.open(STAGE / path[1:], os.O_WRONLY | os.O_CREAT, 0o644) for path in HOST_FILES}


def switch() -> None:
    """Make the overlay the root of the calling thread's new namespace. /proc waits at STAGE/proc."""
    _stage_devices()
    mounts.mount("sysfs", STAGE / "sys", flags=mounts.INERT | mounts.READ_ONLY)
    mounts.bind("/sys/fs/cgroup/workload", STAGE / "sys/fs/cgroup", mounts.READ_ONLY)

    has_renames = (_IMAGE / RENAMES[1:]).exists()  # If not, a file of that name is the workload's own.
    # Attached after the switch, so that the image's links resolve inside the image.
    trees = {path: mounts.clone_tree(STAGE / path[1:]) for path in ("/proc", "/dev", "/sys", *HOST_FILES)}
    mounts.switch_root(_ROOT)
    if has_renames and os.path.isfile(RENAMES):
        _restore_names()
    for path, tree in trees.items():
        if path in HOST_FILES:
            with contextlib.suppress(OSError):  # Whatever the workload has made of /etc, its disk must still start.
                mounts.attach(tree, path)
        else:
            _clear_for_folder(path)
            mounts.attach(tree, path)
    for path in _GUARDED:
        mounts.bind(path, path, mounts.READ_ONLY)


def open_up(devices: int) -> None:
    """Give a privileged workload the kernel's settings and every device in the folder `devices`."""
    for path in _GUARDED:
        mounts.unmount(path)
    for path in ("/sys", "/sys/fs/cgroup"):
        mounts.change_flags(path, remove=mounts.READ_ONLY)
    for path in ("/", "/dev"):
        mounts.change_flags(path, remove=mounts.NO_DEVICES)
    for folder, _, names, descriptor in os.fwalk(dir_fd=devices):
        for name in names:
            node, copy = os.lstat(name, dir_fd=descriptor), Path("/dev", folder, name)
            if node.st_rdev and not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                os.mknod(copy, node.st_mode, node.st_rdev)


def make_read_only() -> int:
    """Returns a descriptor for a view of the root that stays writable."""
    writable = mounts.clone_tree("/")
    mounts.change_flags("/", add=mounts.READ_ONLY)
    for path in HOST_FILES:
        with contextlib.suppress(OSError):  # It may not be mounted; see `switch`.
            mounts.change_flags(path, add=mounts.READ_ONLY)
    return writable


def mount_scratch() -> None:
    _clear_for_folder("/tmp")
    mounts.mount("tmpfs", "/tmp", flags=mounts.NO_SETUID | mounts.NO_DEVICES, options="mode=1777")


def _restore_names() -> None:
    paths = Path(RENAMES).read_bytes().split(b"\0")
    for stand_in, path in zip(paths[::2], paths[1::2], strict=True):
        with keeping_times(os.path.dirname(path)):
            os.rename(stand_in, path)
    os.unlink(RENAMES)


def _clear_for_folder(path: str) -> None:
    if os.path.lexists(path) and not os.path.isdir(path):
        os.rename(path, f"{path}.moved-by-boxwright")


def _stage_devices() -> None:
    # Every place that the workload can write is `nodev`, so CAP_MKNOD opens no way to the disks.
    dev = STAGE / "dev"
    mounts.mount("tmpfs", dev, flags=mounts.INERT, options="mode=755,size=1m")
    for name in _DEVICES:
        mounts.bind(f"/dev/{name}", dev / name)
    for name, target in _DEVICE_LINKS.items():
        (dev / name).symlink_to(target)
    mounts.mount("devpts", dev / "pts", flags=mounts.NO_SETUID | mounts.NO_EXEC, options="ptmxmode=666,mode=620,gid=5")
    mounts.mount("tmpfs", dev / "shm", flags=mounts.NO_SETUID | mounts.NO_DEVICES, options="mode=1777")
    mounts.mount("mqueue", dev / "mqueue", flags=mounts.INERT)
