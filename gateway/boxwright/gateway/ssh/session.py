"""A session channel: a shell, a command, or a transfer of files."""

import asyncio
import inspect
import re
import signal

import asyncssh
from asyncssh.scp import run_scp_server
from asyncssh.sftp import run_sftp_server
from asyncssh.stream import SSHServerStreamSession

from boxwright.gateway.ssh.command import Command, Stdio
from boxwright.gateway.ssh.sftp import file_server
from boxwright.gateway.ssh.visit import Visit, words_for

_FAILED = 255  # As `ssh` itself exits when the fault is not the command's.
_SFTP_VERSION = 3
_FAR_END_OF_SCP = re.compile(r"scp( -[dprv]+)* -[dprv]*[ft] ")  # What `scp -O` runs, which the image may lack.


class Session(SSHServerStreamSession[bytes]):
    _chan: asyncssh.SSHServerChannel[bytes]

    def __init__(self, visit: Visit) -> None:
        super().__init__(None)
        self._visit = visit
        self._command = Command(visit.user)
        self._task: asyncio.Task[None] | None = None

    def fail(self, why: str) -> None:
        if self._task and not self._chan.is_closing():
            self._chan.write_stderr(f"boxwright: {why}\r\n".encode())
            self._chan.exit(_FAILED)

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    def session_started(self) -> None:
        self._task = self._visit.spawn(self._run())

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._task and not self._task.cancelling():
            self._task.cancel()

    # These would otherwise queue behind input that the command may never read.

    def signal_received(self, name: str) -> None:
        if number := signal.Signals.__members__.get(f"SIG{name}"):
            self._command.signal(number)

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self._command.resize(width, height)

    def break_received(self, msec: int) -> bool:
        return False

    async def _run(self) -> None:
        channel = self._chan
        stdio = Stdio(
            asyncssh.SSHReader(self, channel),
            asyncssh.SSHWriter(self, channel),
            asyncssh.SSHWriter(self, channel, asyncssh.EXTENDED_DATA_STDERR),
        )
        try:
            await self._serve(stdio)
        except Exception as error:
            self.fail(words_for(error))

    async def _serve(self, stdio: Stdio) -> None:
        guest, line = await self._visit.guest(), self._chan.get_command()
        if line is None and self._chan.get_subsystem():
            async with file_server(self._chan, guest, self._visit.user) as files:
                await run_sftp_server(files, stdio.stdin, stdio.stdout, _SFTP_VERSION)
        elif line and _FAR_END_OF_SCP.match(line):
            async with file_server(self._chan, guest, self._visit.user) as files:
                if inspect.isawaitable(copying := run_scp_server(files, line, *stdio)):
                    await copying
        else:
            await self._command.run(guest, self._chan, stdio)
