"""Calls `boxwright-agent`, the program in the preset `agent`."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from boxwright.sdk.agent_events import Answers, M
from boxwright.sdk.aio.execution import AsyncExecution
from boxwright.sdk.errors import (
    BoxwrightError,
    CommandNotStartedError,
    ConnectionLostError,
    GuestFaultError,
    StdinClosedError,
    UnsupportedError,
    WaitTimeoutError,
)

if TYPE_CHECKING:
    from boxwright.sdk.aio.box_ref import AsyncBoxRef

_CALL_SECONDS = 300
_MOST_ANSWERS = 10_000


class AsyncAgentCall:
    """One run of the program. Leaving `with` ends it, unless it `carries_on`."""

    def __init__(self, box: "AsyncBoxRef", operation: str, timeout: float | None = _CALL_SECONDS) -> None:
        self.carries_on = False
        self._box = box
        self._operation = operation
        self._timeout = timeout
        self._is_over = False
        self.execution: AsyncExecution

    async def __aenter__(self) -> "AsyncAgentCall":
        command = ["boxwright-agent", self._operation]
        try:
            self.execution = await self._box.exec(command, stdin=True, background=True, timeout=self._timeout)
        except CommandNotStartedError as error:
            suggestion = 'Create the box with image_ref="agent".'
            raise UnsupportedError(error.message, operation=self._operation, suggestion=suggestion) from error
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(BoxwrightError):
            if not self._is_over:
                await (self.execution.detach() if self.carries_on else self.execution.kill())

    async def answers(self, model: type[M], arguments: Mapping[str, object]) -> AsyncGenerator[M, None]:
        operation, parser, complaint = self._operation, Answers(self._operation), ""
        given = {name: value for name, value in arguments.items() if value is not None}
        with suppress(StdinClosedError):  # It has timed out or failed already, and its result says which.
            await self.execution.write(json.dumps(given), close=True)
        async with aclosing(self.execution.__aiter__()) as pieces:
            async for piece in pieces:
                if piece.stream == "gap":
                    raise ConnectionLostError("the reader fell behind", operation=operation, suggestion="Read on.")
                if piece.stream == "stderr":
                    complaint = (complaint + piece.text)[-1000:]
                    continue
                for answer in parser.feed(piece.data, model):
                    yield answer
        result, self._is_over = await self.execution.wait(), True
        if result.timed_out:
            raise WaitTimeoutError(f"the wait of {self._timeout:g} s ran out", operation=operation)
        if result.exit_code:
            raise GuestFaultError(f"boxwright-agent exited with {result.exit_code}: {complaint}", operation=operation)

    async def first(self, model: type[M], arguments: Mapping[str, object]) -> M:
        async with aclosing(self.answers(model, arguments)) as answers:
            async for answer in answers:
                return answer
        raise GuestFaultError("the box gave no answer", operation=self._operation)


async def ask(box: "AsyncBoxRef", operation: str, model: type[M], /, **arguments: object) -> M:
    async with AsyncAgentCall(box, operation) as call:
        return await call.first(model, arguments)


async def ask_for_all(box: "AsyncBoxRef", operation: str, model: type[M], /, **arguments: object) -> list[M]:
    found: list[M] = []
    async with AsyncAgentCall(box, operation) as call, aclosing(call.answers(model, arguments)) as answers:
        async for answer in answers:
            if len(found) == _MOST_ANSWERS:
                raise GuestFaultError(f"the box gave more than {_MOST_ANSWERS} answers", operation=operation)
            found.append(answer)
    return found
