"""Version 2 control groups, reached by descriptor so that they work from any mount namespace."""

import os
import select
import time


class Cgroup:
    def __init__(self, path: str, parent: "Cgroup | None" = None) -> None:
        self.was_killed = False
        self._path = path
        self._parent = parent.descriptor if parent else None
        self.descriptor: int = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._parent)

    def child(self, name: str) -> "Cgroup":
        """Open the group of that name below this one, making it if need be."""
        try:  # noqa: SIM105 - on the path of every command
            os.mkdir(name, dir_fd=self.descriptor)
        except FileExistsError:
            pass
        return Cgroup(name, self)

    def read(self, name: str) -> str:
        with open(os.open(name, os.O_RDONLY, dir_fd=self.descriptor)) as file:
            return file.read()

    def write(self, name: str, value: object) -> None:
        file = os.open(name, os.O_WRONLY, dir_fd=self.descriptor)
        try:
            os.write(file, str(value).encode())
        finally:
            os.close(file)

    def kill(self) -> None:
        self.was_killed = True
        self.write("cgroup.kill", 1)

    def is_empty(self) -> bool:
        events = os.open("cgroup.events", os.O_RDONLY, dir_fd=self.descriptor)
        try:
            return b"populated 0" in os.read(events, 256)
        finally:
            os.close(events)

    def cpu_seconds(self) -> float:
        return int(self.read("cpu.stat").split()[1]) / 1e6  # The first line is usage_usec.

    def pids(self) -> list[int]:
        """Every process in this group or below it."""
        found: list[int] = []
        for folder, _, _, _ in os.fwalk(dir_fd=self.descriptor):
            try:
                found += map(int, self.read(f"{folder}/cgroup.procs").split())
            except OSError:  # The group went away under us.
                continue
        return found

    def wait_until_empty(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with open(os.open("cgroup.events", os.O_RDONLY, dir_fd=self.descriptor), "rb", buffering=0) as events:
            changes = select.poll()
            changes.register(events, select.POLLPRI)
            while b"populated 1" in os.pread(events.fileno(), 256, 0):
                remaining = deadline - time.monotonic()
                if remaining <= 0:
                    return False
                changes.poll(remaining * 1000)
        return True

    def remove(self) -> bool:
        """Remove and close the group. False, and nothing changes, while it still holds a process or a group."""
        try:
            os.rmdir(self._path, dir_fd=self._parent)
        except OSError:
            return False
        self.close()
        return True

    def close(self) -> None:
        os.close(self.descriptor)
