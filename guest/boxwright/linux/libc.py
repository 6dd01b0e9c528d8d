"""The C library, for the calls that Python's `os` lacks."""

import ctypes
import os
import platform

libc = ctypes.CDLL(None, use_errno=True)

_LANDLOCK = {"landlock_create_ruleset": 444, "landlock_add_rule": 445, "landlock_restrict_self": 446}
# Calls that glibc either does not wrap, or wraps so that they apply to every thread.
_NUMBERS = {"open_tree": 428, "move_mount": 429, "close_range": 436, "mount_setattr": 442, **_LANDLOCK} | {
    "x86_64": {"setgroups": 116, "setresuid": 117, "setresgid": 119, "pivot_root": 155, "finit_module": 313},
    "aarch64": {"setgroups": 159, "setresuid": 147, "setresgid": 149, "pivot_root": 41, "finit_module": 273},
}[platform.machine()]


def checked(result: int, what: object) -> int:
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(what))
    return result


def syscall(name: str, *arguments: object) -> int:
    widened = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    return checked(libc.syscall(ctypes.c_long(_NUMBERS[name]), *widened), name)


def prctl(option: int, value: int) -> None:
    zero = ctypes.c_ulong(0)
    checked(libc.prctl(option, ctypes.c_ulong(value), zero, zero, zero), "prctl")
