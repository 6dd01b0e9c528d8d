"""A command that runs in a box."""

import re
import secrets
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from boxwright.api import routes
from boxwright.api.executions import ExecutionInfo
from boxwright.api.prompts import Prompt
from boxwright.sdk.aio.reader import AsyncReader
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.errors import InvalidArgumentError, OutputNotSeenError, WaitTimeoutError
from boxwright.sdk.frames import Collector
from boxwright.sdk.requests import Deadline, Request, Resend, as_bytes
from boxwright.sdk.results import MEMORY_LIMIT, ExecResult, Output
from boxwright.sdk.transport.asynchronous import Lock

_MATCH_REACH = 16 << 10  # How many characters a pattern can look back over.
_TURN_SECONDS = 30  # Of one silent request.


class AsyncExecution:
    """One reader's place in the output: iterating it and `wait` take each byte once. `box.attach` makes another."""

    def __init__(
        self,
        session: AsyncSession,
        box: str,
        id: str,
        *,
        reader: str | None = None,
        offset: int = 0,
        opening: Request | None = None,
        max_output: int = MEMORY_LIMIT,
    ) -> None:
        self.id = id
        self._session = session
        self._parts = {"box": box, "execution": id}
        self._reader = AsyncReader(
            session, routes.READ_OUTPUT, self._parts, name=reader or new_id(), offset=offset, opening=opening
        )
        self._collector = Collector(max_output)
        self._stdin_lock = Lock()
        self._writer: tuple[str, int] | None = None  # Its name and offset.

    def __repr__(self) -> str:
        return f"<Execution {self.id}>"

    def __aiter__(self) -> AsyncGenerator[Output, None]:
        """The output as it comes, to the command's end. The command waits for a slow caller."""
        return self._reader.pieces_at_leisure()

    @property
    def offset(self) -> int:
        """How far this reader has come."""
        return self._reader.offset

    async def wait(self, timeout: float | None = None) -> ExecResult:
        """The result, with the output that was not iterated. If `timeout` runs out, the command carries on."""
        if timeout == 0 and (await self.info()).status != "running":
            timeout = None
        async with aclosing(self._reader.pieces(Deadline(timeout))) as pieces:
            async for piece in pieces:
                self._collector.add(piece)
        assert self._reader.ended
        return self._collector.result(self._reader.ended)

    async def wait_for_output(
        self, pattern: str | re.Pattern[str], *, timeout: float | None = 60, offset: int = 0
    ) -> re.Match[str]:
        """Wait until stdout or stderr has this text, or matches a compiled pattern. No output is used up."""
        wanted = re.compile(re.escape(pattern)) if isinstance(pattern, str) else pattern
        reader = AsyncReader(self._session, routes.READ_OUTPUT, self._parts, name=new_id(), offset=offset)
        recent: dict[str, str] = {}
        try:
            async with aclosing(reader.pieces(Deadline(timeout))) as pieces:
                async for piece in pieces:
                    if piece.lost:
                        recent.clear()
                        continue
                    text = recent[piece.stream] = recent.get(piece.stream, "")[-_MATCH_REACH:] + piece.text
                    if match := wanted.search(text):
                        return match
        finally:
            await self._session.try_once(self._detach(reader))
        assert reader.ended
        message = f"the command exited with code {reader.ended.exit_code} and never printed {pattern!r}"
        raise OutputNotSeenError(message, operation="waitForOutput")

    async def wait_for_prompt(self, timeout: float | None = 60) -> Prompt | None:
        """Wait until the command waits for input. None if it ends first. No output is used up."""
        deadline = Deadline(timeout)
        while True:
            query = {"wait": deadline.remaining(_TURN_SECONDS), "until_prompt": True}
            info = await self._session.get(Request(routes.GET_EXECUTION, self._parts, query), ExecutionInfo)
            if info.status != "running":
                return None
            if info.prompt:
                return info.prompt
            if deadline.passed:
                raise WaitTimeoutError(f"the command asked for no input in {timeout:g} s", operation="waitForPrompt")

    async def info(self) -> ExecutionInfo:
        return await self._session.get(Request(routes.GET_EXECUTION, self._parts), ExecutionInfo)

    async def write(self, data: str | bytes, *, close: bool = False) -> None:
        """Write to stdin, which must be open: start the command with `stdin=True` or a terminal."""
        content = as_bytes(data, routes.WRITE_STDIN.operation)
        async with self._stdin_lock:
            # After a failure the offset is unknown, and a second end would pass for a repeat. Both take a new name.
            (name, offset), self._writer = self._writer or (new_id(), 0), None
            query = {"offset": offset, "writer": name, "close": close}
            await self._session.call(Request(routes.WRITE_STDIN, self._parts, query, resend=Resend.ALWAYS), content)
            self._writer = None if close else (name, offset + len(content))

    async def close_stdin(self) -> None:
        await self.write(b"", close=True)

    async def resize(self, columns: int, rows: int) -> None:
        await self._session.call(Request(routes.RESIZE_EXECUTION, self._parts, body={"cols": columns, "rows": rows}))

    async def signal(self, number: int) -> None:
        """Send a signal to the command's process group."""
        await self._session.call(Request(routes.SIGNAL_EXECUTION, self._parts, body={"signal": int(number)}))

    async def kill(self) -> None:
        """End the command and all that it started."""
        await self._session.call(Request(routes.KILL_EXECUTION, self._parts))

    async def detach(self) -> None:
        """Say that this reader will read no more, so that the command need not wait for it."""
        await self._session.call(self._detach(self._reader))

    def _detach(self, reader: AsyncReader) -> Request:
        return Request(routes.DETACH_READER, {**self._parts, "reader": reader.name or ""})


def new_id() -> str:
    return secrets.token_hex(10)


def describe_command(
    command: str | Sequence[str],
    tty: bool | tuple[int, int],
    *,
    cwd: str | None,
    user: str | None,
    env: Mapping[str, str] | None,
    timeout: float | None,
    stuck_after: float | None,
) -> dict[str, Any]:
    if not command:
        raise InvalidArgumentError("the command is empty", operation="exec")
    shell = isinstance(command, str)
    fields = {"command": command, "shell": True} if shell else {"command": command[0], "args": list(command[1:])}
    size = dict(zip(("cols", "rows"), tty, strict=True)) if isinstance(tty, tuple) else {}
    return {
        **fields,
        **size,
        "tty": bool(tty),
        "working_dir": cwd,
        "user": user,
        "env": None if env is None else dict(env),
        "timeout_seconds": timeout,
        "stuck_after_seconds": stuck_after,
    }
