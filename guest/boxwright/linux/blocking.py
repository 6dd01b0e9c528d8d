"""Which files a process's sleeping threads wait to read, as /proc tells it.

A file is known by the text of its link in /proc/PID/fd, since a `stat` could hang on a dead mount.
"""

import os
import platform
import re
import select
import struct
from collections.abc import Iterable, Iterator

_CALLS = {
    "x86_64": {
        "read": (0, 19, 275, 327),  # With readv, splice and preadv2.
        "poll": (7, 271),
        "select": (23, 270),
        "epoll": (232, 281, 441),
        "restart": (219,),
    },
    "aarch64": {"read": (63, 65, 76, 286), "poll": (73,), "select": (72,), "epoll": (22, 441), "restart": (128,)},
}[platform.machine()]
_CALL_NAMES = {number: name for name, numbers in _CALLS.items() for number in numbers}

_MOST_DESCRIPTORS = 4096
_POLL_ENTRY = struct.Struct("ihh")
_READABLE = select.POLLIN | select.POLLRDNORM
_EPOLL_ENTRY = re.compile(rb"^tfd: *(\d+) events: *([0-9a-f]+)", re.MULTILINE)
_TERMINAL_INDEX = re.compile(rb"tty-index:\s*(\d+)")
_TERMINAL_PATH = re.compile(r"/dev/pts/(\d+)$")
_TERMINAL_MAJOR = 136

MASTER = "master of "  # Before the name of a terminal.


def pipe_name(inode: int) -> str:
    return f"pipe:[{inode}]"


def terminal_name(number: int) -> str:
    return f"terminal {number}"


class Sleepers:
    """Holds /proc open, so that it works from any mount namespace."""

    def __init__(self) -> None:
        self._proc = os.open("/proc", os.O_RDONLY | os.O_DIRECTORY)

    def awaited(self, pids: Iterable[int]) -> Iterator[set[str]]:
        """For each thread that sleeps until a file is readable, the names of those files."""
        for pid in pids:
            for thread in self._threads(pid):
                try:
                    if names := self._awaited_by(thread):
                        yield names
                except (OSError, ValueError, OverflowError, struct.error):  # It woke up or ended meanwhile.
                    continue

    def _threads(self, pid: int) -> list[str]:
        try:
            folder = os.open(f"{pid}/task", os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
            try:
                return [f"{pid}/task/{thread}" for thread in os.listdir(folder)]
            finally:
                os.close(folder)
        except OSError:
            return []

    def _awaited_by(self, thread: str) -> set[str]:
        number, *arguments = self._read(f"{thread}/syscall").split()
        call = _CALL_NAMES.get(int(number)) if number.isdigit() else None
        if call == "restart":  # How `poll` and `sleep` go on after the box was frozen. The arguments are as before.
            call = "poll" if b"poll" in self._read(f"{thread}/wchan") else None
        if not call:
            return set()
        state, _, _, _, terminal, *_ = self._read(f"{thread}/stat").rpartition(b")")[2].split()
        if state != b"S":  # One that is stopped still shows its last call.
            return set()
        descriptors = self._descriptors(thread, call, int(arguments[0], 16), int(arguments[1], 16))
        return {self._name(thread, descriptor, int(terminal)) for descriptor in descriptors}

    def _descriptors(self, thread: str, call: str, first: int, second: int) -> list[int]:
        if call == "poll":
            table = self._read(f"{thread}/mem", min(second, _MOST_DESCRIPTORS) * _POLL_ENTRY.size, first)
            return [each for each, events, _ in _POLL_ENTRY.iter_unpack(table) if each >= 0 and events & _READABLE]
        if call == "select":
            count = min(first, _MOST_DESCRIPTORS) if second else 0
            bits = int.from_bytes(self._read(f"{thread}/mem", (count + 7) // 8, second), "little")
            return [each for each in range(count) if bits >> each & 1]
        if call == "epoll":
            entries = _EPOLL_ENTRY.findall(self._read(f"{thread}/fdinfo/{first}", _MOST_DESCRIPTORS * 128))
            return [int(each) for each, events in entries if int(events, 16) & _READABLE]
        return [first]

    def _name(self, thread: str, descriptor: int, controlling_terminal: int) -> str:
        try:
            link = os.readlink(f"{thread}/fd/{descriptor}", dir_fd=self._proc)
        except FileNotFoundError:  # An epoll set can outlast a descriptor.
            return ""
        if link.endswith("/dev/tty") and os.major(controlling_terminal) == _TERMINAL_MAJOR:
            return terminal_name(os.minor(controlling_terminal))
        if link.endswith("/ptmx") and (index := _TERMINAL_INDEX.search(self._read(f"{thread}/fdinfo/{descriptor}"))):
            return MASTER + terminal_name(int(index[1]))
        path = _TERMINAL_PATH.search(link)
        return terminal_name(int(path[1])) if path else link

    def _read(self, path: str, size: int = 1024, offset: int = 0) -> bytes:
        file = os.open(path, os.O_RDONLY, dir_fd=self._proc)
        try:
            return os.pread(file, size, offset)
        finally:
            os.close(file)
