"""Commands for a caller who cannot watch them: each call comes back, and says why."""

from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from boxwright.api import routes
from boxwright.api.streams import FRAMES
from boxwright.sdk.aio.execution import AsyncExecution, describe_command, new_id
from boxwright.sdk.aio.reader import AsyncReader
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.errors import BoxwrightError, InvalidArgumentError, StdinClosedError
from boxwright.sdk.frames import Collector
from boxwright.sdk.non_interactive import suggest_non_interactive
from boxwright.sdk.requests import Request, Resend
from boxwright.sdk.results import MEMORY_LIMIT, AgentResult
from boxwright.sdk.transport.asynchronous import sleep

_READER = "agent"  # The same for each call, so that each takes over the last one's hold on the output.
_LONGEST_DELAY = 60


class AsyncAgentExec:
    _session: AsyncSession
    _address: str

    async def agent_exec(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = 600,
        stuck_after: float | None = 60,
        retries: int = 0,
        retry_delay: float = 1,
        tty: bool | tuple[int, int] = False,
        max_output: int = MEMORY_LIMIT,
    ) -> AgentResult:
        """As `exec`, but with stdin open, and it also returns when the command waits for input. See `answer`.

        The command is killed once it has been silent and idle for `stuck_after` seconds, unless it waits for input.
        With `retries`, one that fails, sticks or times out runs again, after a delay that doubles each time.
        """
        if retries < 0 or retry_delay < 0:
            raise InvalidArgumentError("retries and retry_delay cannot be negative", operation="exec")
        body = describe_command(command, tty, cwd=cwd, user=user, env=env, timeout=timeout, stuck_after=stuck_after)
        attempts = 1
        while (result := await self._attempt(body, max_output)).failed and attempts <= retries:
            await sleep(retry_delay)
            attempts, retry_delay = attempts + 1, max(retry_delay, min(2 * retry_delay, _LONGEST_DELAY))
        suggestion = suggest_non_interactive(command) if result.prompt else None
        return replace(result, attempts=attempts, non_interactive=suggestion)

    async def answer(
        self, execution: AgentResult | str, line: str | None, *, offset: int = 0, max_output: int = MEMORY_LIMIT
    ) -> AgentResult:
        """Send a line to a waiting command, or with None the end of its input. Return at its next prompt or its end.

        `execution` is the last result, or its `execution_id` together with its `offset`.
        """
        id, offset = (execution, offset) if isinstance(execution, str) else (execution.execution_id, execution.offset)
        parts, collector = {"box": self._address, "execution": id}, Collector(max_output)
        # This renews the hold on the output, which lapses while a person thinks.
        earlier = AsyncReader(self._session, routes.READ_OUTPUT, parts, name=_READER, offset=offset, follow=False)
        await _collect(earlier, collector)
        with suppress(StdinClosedError):  # The result says how it ended.
            data = "" if line is None else line.removesuffix("\n") + "\n"
            await AsyncExecution(self._session, self._address, id).write(data, close=line is None)
        return await self._until_prompt(id, collector, offset=earlier.offset)

    async def _attempt(self, body: Mapping[str, object], max_output: int) -> AgentResult:
        id = new_id()
        body = {**body, "execution_id": id, "reader": _READER, "stdin": True, "until_prompt": True}
        start = Request(routes.EXEC, {"box": self._address}, None, body, {"Accept": FRAMES}, Resend.ALWAYS, dated=True)
        return await self._until_prompt(id, Collector(max_output), opening=start)

    async def _until_prompt(
        self, id: str, collector: Collector, *, offset: int = 0, opening: Request | None = None
    ) -> AgentResult:
        parts = {"box": self._address, "execution": id}
        reader = AsyncReader(
            self._session, routes.READ_OUTPUT, parts, name=_READER, offset=offset, opening=opening, until_prompt=True
        )
        try:
            await _collect(reader, collector)
        except BaseException as error:
            if not isinstance(error, BoxwrightError):
                await self._session.try_once(Request(routes.KILL_EXECUTION, parts))
            raise
        assert reader.ended
        return collector.agent_result(reader.ended, reader.offset)


async def _collect(reader: AsyncReader, collector: Collector) -> None:
    async with aclosing(reader.pieces()) as pieces:
        async for piece in pieces:
            collector.add(piece)
