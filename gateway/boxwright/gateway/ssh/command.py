"""A shell or a command in the guest, joined to a channel."""

import asyncio
import contextlib
import re
import secrets
import signal
from typing import Any, NamedTuple

import asyncssh

from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.boxes.guests import Guest
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.codec import Request
from boxwright.protocol.errors import GuestError
from boxwright.protocol.frames import CHUNK_SIZE, Kind
from boxwright.protocol.logins import DescribeLogin

# A variable such as BASH_ENV would get around a certificate's forced command.
_CLIENT_VARIABLES = re.compile(rb"LANG|LC_[A-Z]+|COLORTERM|GIT_PROTOCOL")
_SIGNAL_NAMES = {int(each): each.name.removeprefix("SIG") for each in signal.Signals}
_READER = "ssh"
_MOST_CONTROLS = 64
_PARTING_SECONDS = 5
_RENEWAL_SECONDS = 10
_FOR_EVER = 365 * 24 * 3600


class Stdio(NamedTuple):
    stdin: asyncssh.SSHReader[bytes]
    stdout: asyncssh.SSHWriter[bytes]
    stderr: asyncssh.SSHWriter[bytes]


class Command:
    def __init__(self, user: str | None) -> None:
        self._user = user
        self._id = f"ssh-{secrets.token_hex(10)}"
        self._controls: asyncio.Queue[Request[messages.Done]] = asyncio.Queue(_MOST_CONTROLS)

    def signal(self, number: int) -> None:
        self._control(messages.Signal(id=self._id, signal=number))

    def resize(self, columns: int, rows: int) -> None:
        self._control(messages.Resize(id=self._id, terminal=_terminal(columns, rows)))

    async def run(self, guest: Guest, channel: asyncssh.SSHServerChannel[bytes], stdio: Stdio) -> None:
        start, ending = await self._start_for(guest, channel), None
        try:
            await guest.call(start)
            async with asyncio.TaskGroup() as tasks:
                helpers = [tasks.create_task(work) for work in (self._feed(guest, stdio.stdin), self._steer(guest))]
                ending = await self._relay_output(guest, stdio)
                for helper in helpers:
                    helper.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            if ending is None:
                await asyncio.shield(self._hang_up(guest))
        if ending.signal in _SIGNAL_NAMES:
            channel.exit_with_signal(_SIGNAL_NAMES[ending.signal])
        else:
            channel.exit(128 + ending.signal if ending.signal else ending.code or 0)

    async def _start_for(self, guest: Guest, channel: asyncssh.SSHServerChannel[bytes]) -> messages.Start:
        login = await guest.call(DescribeLogin(user=self._user))
        line, terminal = channel.get_command(), channel.get_terminal_type()
        sent = channel.get_environment_bytes().items()
        env = {name.decode(): text.decode(errors="replace") for name, text in sent if _CLIENT_VARIABLES.fullmatch(name)}
        env |= {"USER": login.name, "LOGNAME": login.name, "SHELL": login.shell}
        if terminal:
            env["TERM"] = terminal
        return messages.Start(
            id=self._id,
            argv=[login.shell, "-l"] if line is None else [login.shell, "-c", line],
            env=env,
            user=self._user,
            working_dir=login.folder,
            stdin=True,
            terminal=None if terminal is None else _terminal(*channel.get_terminal_size()[:2]),
            reader=_READER,
        )

    async def _relay_output(self, guest: Guest, stdio: Stdio) -> messages.Exit:
        offset = 0
        while True:
            request = messages.Read(id=self._id, offset=offset, reader=_READER)
            async with contextlib.aclosing(guest.batches(request, patient=True)) as batches:
                async for batch in batches:
                    for item in batch:
                        if isinstance(item, Chunk):
                            (stdio.stderr if item.kind is Kind.STDERR else stdio.stdout).write(bytes(item.data))
                        elif isinstance(item, messages.Gap):
                            raise ApiError(Reason.TIMEOUT, "output was lost, since the client took none for too long")
                        elif isinstance(item, messages.Progress):
                            process, offset = item.process, item.offset
                            if process.finished and process.exit and offset >= process.output_size:
                                return process.exit
                    await self._drain(guest, stdio.stdout, offset)

    async def _drain(self, guest: Guest, stdout: asyncssh.SSHWriter[bytes], offset: int) -> None:
        """A client may stop reading for long, as under a pager. The guest drops the output of a silent reader."""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RENEWAL_SECONDS):
                    return await stdout.drain()
            renewal = messages.Read(id=self._id, offset=offset, reader=_READER, follow=False)
            async with contextlib.aclosing(guest.batches(renewal)) as batches:
                await anext(batches)

    async def _feed(self, guest: Guest, stdin: asyncssh.SSHReader[bytes]) -> None:
        with contextlib.suppress(GuestError):  # A command need not read all of its input.
            while data := await stdin.read(CHUNK_SIZE):
                await guest.call(messages.WriteInput(id=self._id), data, seconds=_FOR_EVER)
            await guest.call(messages.WriteInput(id=self._id, close=True), seconds=_FOR_EVER)

    async def _steer(self, guest: Guest) -> None:
        while True:
            with contextlib.suppress(GuestError):
                await guest.call(await self._controls.get())

    async def _hang_up(self, guest: Guest) -> None:
        """As when a terminal goes away: only what ran under `nohup` or in a session of its own goes on."""
        requests: list[Request[Any]] = [
            messages.Signal(id=self._id, signal=signal.SIGHUP),
            messages.WriteInput(id=self._id, close=True),
            messages.Detach(id=self._id, reader=_READER),
        ]
        for request in requests:
            with contextlib.suppress(GuestError, ApiError):
                await guest.call(request, seconds=_PARTING_SECONDS)

    def _control(self, request: Request[messages.Done]) -> None:
        if self._controls.full():
            self._controls.get_nowait()  # The newest size is the one that counts.
        self._controls.put_nowait(request)


def _terminal(columns: int, rows: int) -> messages.Terminal:
    """A client that has no terminal itself says 0."""
    return messages.Terminal(columns=min(columns or 80, 0xFFFF), rows=min(rows or 24, 0xFFFF))
