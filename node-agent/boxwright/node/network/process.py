"""One relay worker's process, which outlives the agent that started it.

The worker alone holds its listening socket. So if that takes a connection, the recorded pid is still the worker's.
"""

import asyncio
import contextlib
import hashlib
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from boxwright import egress
from boxwright.egress import messages
from boxwright.linux.cgroups import Cgroup

_FOLDER = "egress"  # Its name in the state folder, and below the node's cgroup.
_USER_IDS = range(1_800_000_000, 1_900_000_000)  # Just below those of VMMs.
_INHERITED = ("PYTHONPATH", "SSL_CERT_FILE")
_FORCE_SEND_BUFFER = 32
_RELEASE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(egress.__file__).parent.glob("*.py"))))).hexdigest()


class WorkerProcess:
    def __init__(self, state: Path, number: int, cgroup: Cgroup | None = None) -> None:
        self.number = number
        self.log = state / _FOLDER / f"{number}.log"
        self._record = self.log.with_suffix(".process")
        self._socket = self.log.with_suffix(".sock")
        self._cgroup = cgroup
        self._child: subprocess.Popen[bytes] | None = None

    async def connect(self) -> socket.socket:
        """Start the worker unless it runs. One of another release is replaced, so that fixes reach it."""
        if self._read_record()[1:] == [_RELEASE]:
            with contextlib.suppress(ConnectionRefusedError, FileNotFoundError):
                return self._dial()
        await self.stop()
        self._start()
        return self._dial()

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError, ConnectionRefusedError, FileNotFoundError):
            if record := self._read_record():
                with open(os.pidfd_open(int(record[0])), "rb", buffering=0) as process:
                    self._dial().close()
                    signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                    await _until_ended(process.fileno())
        if self._child:
            self._child.kill()
            await asyncio.to_thread(self._child.wait)
            self._child = None
        self._record.unlink(missing_ok=True)
        self._socket.unlink(missing_ok=True)

    def _start(self) -> None:
        root = self.log.with_name("root")
        root.parent.mkdir(mode=0o700, exist_ok=True)
        root.mkdir(exist_ok=True)
        with socket.socket(socket.AF_UNIX, messages.SOCKET_TYPE) as listener, self.log.open("ab") as log:
            with self._socket_path() as path:
                listener.bind(path)
            listener.listen()
            options = [f"--listener={listener.fileno()}", f"--uid={secrets.choice(_USER_IDS)}", f"--root={root}"]
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", egress.__name__, *options],
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        self._record.write_text(f"{self._child.pid} {_RELEASE}")
        if self._cgroup:
            with contextlib.closing(self._cgroup.child(_FOLDER)) as group:
                group.write("cgroup.procs", self._child.pid)

    def _dial(self) -> socket.socket:
        channel = socket.socket(socket.AF_UNIX, messages.SOCKET_TYPE | socket.SOCK_NONBLOCK)
        try:
            channel.setsockopt(socket.SOL_SOCKET, _FORCE_SEND_BUFFER, messages.LONGEST_MESSAGE)
            with self._socket_path() as path:
                channel.connect(path)
        except BaseException:
            channel.close()
            raise
        return channel

    def _read_record(self) -> list[str]:
        return self._record.read_text().split() if self._record.exists() else []

    @contextlib.contextmanager
    def _socket_path(self) -> Iterator[str]:
        """A socket's path has little room."""
        folder = os.open(self._socket.parent, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{self._socket.name}"
        finally:
            os.close(folder)


async def stop_workers(state: Path, cgroup: Cgroup | None = None, *, keep: int = 0) -> None:
    """End the node's workers, but for the first `keep`. `cgroup` is the node's, as given to `Egress`."""
    for record in (state / _FOLDER).glob("*.process"):
        if int(record.stem) >= keep:
            await WorkerProcess(state, int(record.stem)).stop()
    if cgroup and not keep:
        cgroup.child(_FOLDER).remove()


async def _until_ended(pidfd: int) -> None:
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pidfd, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(pidfd)
