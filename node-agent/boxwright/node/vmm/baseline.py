"""The last whole memory file that was taken from a VM. While some save still has it, the next needs only what changed.

The kernel marks each page that is written after `begin` as soft-dirty. Everything here blocks.
"""

import contextlib
import ctypes
import os
import struct
from pathlib import Path

from boxwright.linux.libc import checked, libc
from boxwright.node.vmm.jail import Jail

_CLEAR_SOFT_DIRTY = b"4"
_HANDLE_SIZE = 128
_HERE = -100  # AT_FDCWD
_MERGED_PAGES = Path("/sys/kernel/mm/ksm/pages_shared")


class Baseline:
    """It knows the file by a handle, which follows a rename and keeps nothing on disk."""

    def __init__(self) -> None:
        self._handle = b""
        self._modified = 0

    def begin(self, jail: Jail) -> None:
        """Call it while the VM is held, and `complete` once its memory of that moment is in a file."""
        self._handle = b""
        with open(jail.open_process_file("clear_refs", os.O_WRONLY), "wb", buffering=0) as marks:
            marks.write(_CLEAR_SOFT_DIRTY)

    def complete(self, file: Path) -> None:
        handle = ctypes.create_string_buffer(struct.pack("Ii", _HANDLE_SIZE, 0), 8 + _HANDLE_SIZE)
        if libc.name_to_handle_at(_HERE, bytes(file), handle, ctypes.byref(ctypes.c_int()), 0) == 0:
            self._handle, self._modified = handle.raw, file.stat().st_mtime_ns

    def link(self, target: Path) -> bool:
        """Says whether it could. A page that the host has merged with its like may have lost its mark."""
        if not self._handle or (_MERGED_PAGES.exists() and int(_MERGED_PAGES.read_text())):
            return False
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            opened.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
            found = libc.open_by_handle_at(folder, self._handle, os.O_PATH | os.O_CLOEXEC)
            opened.callback(os.close, file := checked(found, target))
            if os.fstat(file).st_mtime_ns == self._modified:
                os.link(f"/proc/self/fd/{file}", target.name, dst_dir_fd=folder)
                return True
        return False
