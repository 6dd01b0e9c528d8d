"""Starts a program straight into a cgroup, without `fork`, which is slow for a process of this size in a VM."""

import ctypes
import errno
import os
from collections.abc import Mapping, Sequence
from functools import cache

from boxwright.linux.cgroups import Cgroup
from boxwright.linux.libc import libc
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError

_RESET_IDS, _DEFAULT_SIGNALS, _SET_SIGNAL_MASK, _NEW_SESSION, _INTO_CGROUP = 0x01, 0x04, 0x08, 0x80, 0x100
_Attributes = ctypes.c_uint64 * 42
_Actions = ctypes.c_uint64 * 10


def find_program(name: str, search_path: str) -> str:
    """Relative names count from the thread's working folder."""
    if "/" in name:
        if not os.path.exists(name):
            raise GuestError(errors.NO_SUCH_PROGRAM, f"the program {name!r} does not exist")
        return name
    for folder in search_path.split(":"):
        candidate = f"{folder or '.'}/{name}"
        if os.access(candidate, os.X_OK, effective_ids=True) and os.path.isfile(candidate):
            return candidate
    raise GuestError(errors.NO_SUCH_PROGRAM, f"the program {name!r} is not in PATH ({search_path})")


def spawn(program: str, argv: Sequence[str], env: Mapping[str, str], stdio: Sequence[int] | str, cgroup: Cgroup) -> int:
    """Returns the pid. `stdio` is three descriptors, or the path of a terminal that is to control the process."""
    arguments, variables = _strings(argv), _strings([f"{name}={value}" for name, value in env.items()])
    attributes = _Attributes.from_buffer_copy(_common_attributes())
    libc.posix_spawnattr_setcgroup_np(attributes, cgroup.descriptor)
    actions, pid = _Actions(), ctypes.c_int()
    try:
        if isinstance(stdio, str):
            libc.posix_spawn_file_actions_addopen(actions, 0, os.fsencode(stdio), os.O_RDWR, 0)
            stdio = (0, 0, 0)
        for number, descriptor in enumerate(stdio):
            libc.posix_spawn_file_actions_adddup2(actions, descriptor, number)
        code = libc.posix_spawn(ctypes.byref(pid), os.fsencode(program), actions, attributes, arguments, variables)
    finally:
        libc.posix_spawn_file_actions_destroy(actions)
    if code:
        raise _explain(program, OSError(code, os.strerror(code)))
    return pid.value


@cache
def _common_attributes() -> bytes:
    attributes = _Attributes()
    libc.posix_spawnattr_setflags(
        attributes, _RESET_IDS | _DEFAULT_SIGNALS | _SET_SIGNAL_MASK | _NEW_SESSION | _INTO_CGROUP
    )
    libc.posix_spawnattr_setsigdefault(attributes, b"\xff" * 128)
    return bytes(attributes)


def _strings(texts: Sequence[str]) -> object:
    encoded = [os.fsencode(text) for text in texts]
    if b"\0" in b"".join(encoded):
        raise ValueError("an argument or environment variable holds a NUL character")
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


def _explain(program: str, error: OSError) -> GuestError:
    if error.errno == errno.E2BIG:
        return GuestError("E2BIG", f"cannot run {program!r}: its arguments or variables are too long")
    cause = error.strerror
    if isinstance(error, FileNotFoundError):
        cause = "the interpreter or dynamic loader that it names does not exist"
    elif isinstance(error, BlockingIOError):
        cause = "the box has reached its limit of processes (resources.pids)"
    return GuestError(errors.NOT_EXECUTABLE, f"cannot run {program!r}: {cause}")
