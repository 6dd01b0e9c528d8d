"""Mounts, in the calling thread's mount namespace."""

import ctypes
import os
import struct
from pathlib import Path

from boxwright.linux.libc import checked, libc, syscall

READ_ONLY = 0x1
NO_SETUID = 0x2
NO_DEVICES = 0x4
NO_EXEC = 0x8
INERT = NO_SETUID | NO_DEVICES | NO_EXEC

_RECURSIVE_PRIVATE = 0x4000 | 0x40000
_DETACH = 0x2
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_OPEN_TREE_CLONE = 0x1
_MOVE_FROM_DESCRIPTOR = 0x4
_MOVE_FOLLOW_TARGET = 0x10


def mount(kind: str, target: str | Path, *, source: str = "", flags: int = 0, options: str = "") -> None:
    os.makedirs(target, exist_ok=True)
    arguments = os.fsencode(source or kind), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    checked(libc.mount(*arguments), target)


def unmount(target: str | Path) -> None:
    checked(libc.umount2(os.fsencode(target), _DETACH), target)


def stop_propagation() -> None:
    checked(libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVE_PRIVATE), None), "/")


def clone_tree(source: str | Path, flags: int = 0, *, recursive: bool = True) -> int:
    """A descriptor for a detached copy of the mounts at `source`. It stays usable after `switch_root`."""
    how = _OPEN_TREE_CLONE | os.O_CLOEXEC | (_AT_RECURSIVE if recursive else 0)
    tree = syscall("open_tree", _AT_FDCWD, os.fsencode(source), how)
    if flags:
        _set_attributes(tree, b"", _AT_EMPTY_PATH | _AT_RECURSIVE, flags, 0)
    return tree


def attach(tree: int, target: str | Path) -> None:
    """Mount a cloned tree, first making the folder or file that it covers, and close its descriptor."""
    try:
        place = Path(os.path.realpath(target))
        if os.path.isdir(tree):
            place.mkdir(parents=True, exist_ok=True)
        elif not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            os.mknod(place, 0o644)  # Another thread's child could inherit an open one, and keep the mount writable.
        syscall("move_mount", tree, b"", _AT_FDCWD, os.fsencode(place), _MOVE_FROM_DESCRIPTOR | _MOVE_FOLLOW_TARGET)
    finally:
        os.close(tree)


def bind(source: str | Path, target: str | Path, flags: int = 0) -> None:
    attach(clone_tree(source, flags), target)


def change_flags(target: str | Path, *, add: int = 0, remove: int = 0) -> None:
    _set_attributes(_AT_FDCWD, os.fsencode(target), 0, add, remove)


def switch_root(root: str | Path) -> None:
    """Make a mount the root of this namespace, and drop every mount outside it."""
    os.chdir(root)
    syscall("pivot_root", b".", b".")
    unmount(".")
    os.chdir("/")


def _set_attributes(folder: int, path: bytes, lookup: int, add: int, remove: int) -> None:
    attributes = struct.pack("4Q", add, remove, 0, 0)
    syscall("mount_setattr", folder, path, lookup, attributes, len(attributes))
