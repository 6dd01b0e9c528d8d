"""One VMM's folder, user id, cgroup and process.

The folder is named after the user id, and the process is the only one with that id. So a later agent finds both with
no record of them, whenever the last one died.
"""

import asyncio
import contextlib
import fcntl
import os
import secrets
import shutil
import signal
import socket
import stat
import threading
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from boxwright.linux import namespaces
from boxwright.linux.cgroups import Cgroup
from boxwright.node.vmm import confinement
from boxwright.node.vmm.confinement import Command
from boxwright.node.vmm.limits import apply_limits, open_node_cgroup

_USER_IDS = range(1_900_000_000, 2_100_000_000)  # Far above those of people, containers and systemd.
_LOG_SIZE = 64 << 10
_LARGEST_STATE = 64 << 20


class VmmError(Exception):
    pass


class Jail:
    def __init__(self, uid: int, jails: "Jails") -> None:
        self.uid = uid
        self.folder = jails.folder / str(uid)
        self.kit = jails.kit
        self.pid: int | None = None
        self.pidfd: int | None = None
        self.ended = asyncio.Event()
        self.on_end: Callable[[], None] = lambda: None
        self.hang_up: Callable[[], None] = lambda: None  # A dead VMM does not always close its guest's sockets.
        self.is_frozen = False
        self.wants_last_share = False  # Of a full disk, in order to end well. The brake answers.
        self.on_freeze: Callable[[], None] = lambda: None  # Also on a thaw.
        self.on_destroy = contextlib.AsyncExitStack()
        self._root = jails.root
        self._alive = jails.alive
        self._loop = asyncio.get_running_loop()
        self._pidfd_lock = threading.Lock()
        self._cgroup = jails.cgroup.child(str(uid)) if jails.cgroup else None
        self._log = -1
        self._ending = ""
        self._starting: Awaitable[None] | None = None
        self._destroying: Awaitable[None] | None = None

    def link(self, source: Path, name: str = "", *, own: bool = False) -> None:
        """Put a file in the jail. The VMM can read it, and with `own` write it."""
        if own:
            os.chown(source, self.uid, self.uid)
        os.link(source, self.folder / (name or source.name))

    def limit(self, *, cpus: int, memory: int) -> None:
        if self._cgroup:
            apply_limits(self._cgroup, cpus=cpus, memory=memory)

    @contextlib.contextmanager
    def reach(self, name: str) -> Iterator[str]:
        """A short path to a file that the VMM made. If that is a link, the path leads nowhere."""
        descriptor = os.open(self.folder / name, os.O_PATH | os.O_NOFOLLOW)
        try:
            yield f"/proc/self/fd/{descriptor}"
        finally:
            os.close(descriptor)

    def listen(self, name: str) -> int:
        """A socket in the jail's folder, as one of a Command's descriptors."""
        os.chdir(self.folder)  # Of the throwaway thread. A socket's path has little room.
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(name)
        listener.listen()
        return listener.detach()

    def read(self, name: str) -> bytes:
        """A file that the VMM wrote."""
        with self.reach(name) as path:
            found = os.stat(path)
            if not stat.S_ISREG(found.st_mode) or found.st_size > _LARGEST_STATE:
                raise VmmError(f"the VMM's {name} is not a file of a plausible size")
            with open(path, "rb") as file:
                return file.read(found.st_size)

    def take(self, name: str, folder: Path, new_name: str = "") -> None:
        """Link a file that `link` put in the jail into `folder`, unless the VMM has swapped it for its own."""
        target = folder / (new_name or name)
        os.link(self.folder / name, target, follow_symlinks=False)
        if (found := target.lstat()).st_uid != 0 or not stat.S_ISREG(found.st_mode):
            target.unlink()
            raise VmmError(f"the VMM has replaced its {name}")

    def require_alive(self) -> None:
        """Call it after a use of `pid`: if the VMM still lives, no other process can have had that number."""
        with contextlib.suppress(ProcessLookupError):
            if self.pidfd is not None:
                return signal.pidfd_send_signal(self.pidfd, 0)
        raise VmmError(f"the VM has ended: {self.last_words()}")

    def open_process_file(self, name: str, flags: int = os.O_RDONLY) -> int:
        """From /proc, and surely the VMM's."""
        with contextlib.ExitStack() as undo:
            try:
                undo.callback(os.close, descriptor := os.open(f"/proc/{self.pid}/{name}", flags))
            finally:
                self.require_alive()
            undo.pop_all()
        return descriptor

    def last_words(self) -> str:
        text = os.pread(self._log, _LOG_SIZE, 0).rstrip(b"\0") if self._log >= 0 else b""
        return text[-1000:].decode(errors="replace").strip() or self._ending

    async def spawn(self, command: Command) -> None:
        self._starting = asyncio.ensure_future(self._spawn(command))
        await asyncio.shield(self._starting)  # A thread cannot be cancelled, and `destroy` must know its result.

    def adopt(self, pid: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._follow(os.pidfd_open(pid))
            self.pid = pid

    def freeze(self, is_frozen: bool) -> None:
        """Stop the whole VMM where it is, or let it go on. Any thread may call this."""
        with self._pidfd_lock, contextlib.suppress(ProcessLookupError):
            if self.pidfd is not None:
                signal.pidfd_send_signal(self.pidfd, signal.SIGSTOP if is_frozen else signal.SIGCONT)
                self.is_frozen = is_frozen
                self._loop.call_soon_threadsafe(lambda: self.on_freeze())

    async def kill(self) -> None:
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        if self.pidfd is not None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self.pidfd, signal.SIGKILL)
            await self.ended.wait()

    async def destroy(self) -> None:
        """Leave nothing, even if the caller is cancelled meanwhile."""
        self._destroying = self._destroying or asyncio.ensure_future(self._destroy())
        await asyncio.shield(self._destroying)

    async def _spawn(self, command: Command) -> None:
        # A log that cannot grow, since a guest can make its VMM complain without end.
        self._log = os.memfd_create("vmm-log", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
        self.on_destroy.callback(os.close, self._log)
        os.ftruncate(self._log, _LOG_SIZE)
        fcntl.fcntl(self._log, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
        places = {"files": self.folder, "kit": self.kit, "root": self._root}
        with contextlib.ExitStack() as opened:
            start = partial(confinement.spawn, command, opened, uid=self.uid, log=self._log, **places)
            pid = await asyncio.wrap_future(namespaces.on_throwaway_thread(start))
        self.adopt(pid)
        if self._cgroup and not self.ended.is_set():
            await asyncio.to_thread(self._cgroup.write, "cgroup.procs", pid)

    def _follow(self, pidfd: int) -> None:
        def reap() -> None:
            self._loop.remove_reader(pidfd)
            with contextlib.suppress(ChildProcessError):  # An adopted VMM is not our child.
                self._ending = _describe(os.waitid(os.P_PIDFD, pidfd, os.WEXITED))
            with self._pidfd_lock:
                os.close(pidfd)
                self.pidfd = None
            self._alive.discard(self)
            self.ended.set()
            self.hang_up()
            self.on_end()

        self.pidfd = pidfd
        self._alive.add(self)
        self._loop.add_reader(pidfd, reap)

    async def _destroy(self) -> None:
        await self.kill()
        await self.on_destroy.aclose()
        self._log = -1
        await asyncio.to_thread(self._remove)

    def _remove(self) -> None:
        if self._cgroup:
            self._cgroup.wait_until_empty(5)
            self._cgroup.remove()
        shutil.rmtree(self.folder)


def _describe(end: os.waitid_result | None) -> str:
    if end and end.si_code != os.CLD_EXITED:
        return f"its VMM got signal {end.si_status}"
    return "its guest panicked or powered off" if end and not end.si_status else ""


class Jails:
    """All of one node's."""

    def __init__(self, state: Path, kit: Path) -> None:
        self.folder = state / "jails"
        self.root = state / "jail-root"
        self.kit = kit
        self.alive: set[Jail] = set()
        for folder in (self.folder, self.root):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.cgroup: Cgroup | None = open_node_cgroup(state)

    def create(self) -> Jail:
        while (folder := self.folder / str(uid := secrets.choice(_USER_IDS))).exists():
            pass
        folder.mkdir(mode=0o700)
        os.chown(folder, uid, uid)
        return Jail(uid, self)

    def existing(self) -> dict[int, Jail]:
        """What an earlier agent left, by user id. Those whose VMM is alive have a pidfd."""
        jails = {int(name): Jail(int(name), self) for name in os.listdir(self.folder)}
        for status in Path("/proc").glob("[0-9]*/status") if jails else ():
            with contextlib.suppress(OSError):
                fields = dict(line.split(b":\t", 1) for line in status.read_bytes().splitlines() if b":\t" in line)
                is_gone = fields[b"State"].startswith(b"Z") and fields[b"Threads"] == b"1"
                if (jail := jails.get(int(fields[b"Uid"].split()[0]))) and not is_gone:
                    jail.adopt(int(status.parent.name))
                    jail.is_frozen = fields[b"State"].startswith(b"T")
        return jails
