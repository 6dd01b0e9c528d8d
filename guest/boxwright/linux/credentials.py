"""Credentials of the calling thread alone, which the programs that it spawns inherit.

Setting them on a thread lets a large process start a confined program with `posix_spawn`, and never `fork`.
"""

import struct
from collections.abc import Collection, Sequence

from boxwright.linux.libc import prctl, syscall

# In the kernel's order: a name's index is its number.
CAPABILITIES = tuple(
    """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
    NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
    SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
    MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE
    """.split()  # noqa: SIM905
)

_SET_DUMPABLE = 4
_DROP_FROM_BOUNDING_SET = 24
_SET_NO_NEW_PRIVILEGES = 38


def spawn_as(uid: int, gid: int, groups: Sequence[int] = ()) -> None:
    """Set the real ids and stay root in effect. A child spawned with RESETIDS then has these ids alone."""
    syscall("setgroups", len(groups), struct.pack(f"{len(groups)}I", *groups))
    syscall("setresgid", gid, 0, gid)
    syscall("setresuid", uid, 0, uid)


def limit_capabilities(allowed: Collection[str]) -> None:
    """Bound what spawned programs can ever hold. The thread keeps its own capabilities."""
    for number, name in enumerate(CAPABILITIES):
        if name not in allowed:
            prctl(_DROP_FROM_BOUNDING_SET, number)


def forbid_new_privileges() -> None:
    prctl(_SET_NO_NEW_PRIVILEGES, 1)


def forbid_tracing() -> None:
    """Close this process's memory to others, also through a child that still shares it before `exec`."""
    prctl(_SET_DUMPABLE, 0)
