"""Starts a program with a user id, namespaces and file tree of its own."""

import fcntl
import os
import signal
import stat
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from boxwright.linux import credentials, landlock, mounts, namespaces
from boxwright.node.network import prepare_namespace

FILES = "/vm"
KIT = "/kit"

_DEVICES = {"null": (1, 3), "urandom": (1, 9), "net/tun": (10, 200)}
_KVM = {"kvm": (10, 232)}
_LIBRARIES = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache")
_NAMES_A_LOADER = 3  # PT_INTERP, among an ELF file's segments.
# In its own folder a VMM can make no link, pipe, folder or program for the agent to stumble on.
_RIGHTS = {
    FILES: landlock.READ | landlock.WRITE | landlock.MAKE_FILES | landlock.MAKE_SOCKETS | landlock.REMOVE_FILES,
    KIT: landlock.READ,
    "/dev": landlock.READ | landlock.WRITE | landlock.CONTROL_DEVICES,
}


@dataclass(frozen=True)
class Command:
    program: Path
    arguments: Sequence[str]
    kvm: bool = False
    # For each of the program's descriptors from 3, what opens it. These run in the program's network namespace.
    descriptors: Mapping[int, Callable[[], int]] = field(default_factory=dict)


def spawn(command: Command, opened: ExitStack, *, uid: int, log: int, files: Path, kit: Path, root: Path) -> int:
    """Returns the pid. `root` is an empty folder.

    It confines the calling thread too, so call it on a throwaway one, and close `opened` on another.
    """
    namespaces.unshare(namespaces.FOLDERS | namespaces.ALL & ~namespaces.PID)
    mounts.stop_propagation()
    prepare_namespace(uid)
    namespaces.unshare(namespaces.PID)
    standard = {0: lambda: os.open("/dev/null", os.O_RDONLY), 1: lambda: os.dup(log), 2: lambda: os.dup(log)}
    actions = []
    for number, opener in {**standard, **command.descriptors}.items():
        opened.callback(os.close, original := opener())
        # A low number could be overwritten before its turn.
        opened.callback(os.close, copy := fcntl.fcntl(original, fcntl.F_DUPFD_CLOEXEC, 16))
        actions.append((os.POSIX_SPAWN_DUP2, copy, number))

    code = [*_libraries_of(command.program), str(command.program)]
    _enter_root(command, root, files, kit, code)
    credentials.limit_capabilities(())
    credentials.forbid_new_privileges()
    if landlock.version():
        landlock.restrict(dict.fromkeys(code, landlock.READ | landlock.LIST | landlock.EXECUTE) | _RIGHTS)
    credentials.spawn_as(uid, uid)
    namespaces.withhold_descriptors()  # While uvloop starts a program, that one's pipes are inheritable.
    return os.posix_spawn(
        command.program,
        [command.program.name, *command.arguments],
        {},
        file_actions=actions,
        resetids=True,
        setsid=True,
        setsigmask=(),
        setsigdef=signal.valid_signals(),
    )


@cache
def _libraries_of(program: Path) -> list[str]:
    """A static program gets none, and so holds on to nothing of the agent's container."""
    with program.open("rb") as file:
        start, size, count = struct.unpack_from("<32xQ14xHH", file.read(64))
        file.seek(start)
        is_dynamic = any(struct.unpack_from("<I", file.read(size))[0] == _NAMES_A_LOADER for _ in range(count))
    return [path for path in _LIBRARIES if is_dynamic and os.path.exists(path)]


def _enter_root(command: Command, root: Path, files: Path, kit: Path, code: Sequence[str]) -> None:
    os.umask(0)
    mounts.mount("tmpfs", root, flags=mounts.NO_SETUID, options="mode=755,size=64k")
    (root / "dev/net").mkdir(parents=True)
    for name, numbers in (_DEVICES | _KVM if command.kvm else _DEVICES).items():
        os.mknod(root / "dev" / name, stat.S_IFCHR | 0o666, os.makedev(*numbers))
    read_only = mounts.READ_ONLY | mounts.NO_SETUID | mounts.NO_DEVICES
    trees = {path: mounts.clone_tree(path, read_only) for path in code}
    trees |= {KIT: mounts.clone_tree(kit, read_only), FILES: mounts.clone_tree(files, mounts.INERT)}
    mounts.switch_root(root)
    for path, tree in trees.items():
        mounts.attach(tree, path)
    mounts.change_flags(command.program, remove=mounts.NO_EXEC)  # Some hosts mount all of /var with that.
    mounts.change_flags("/", add=mounts.READ_ONLY)
    os.chdir(FILES)
