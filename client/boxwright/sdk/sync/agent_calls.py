# Generated from aio/agent_calls.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
# ruff: noqa: UP028
"""Calls `boxwright-agent`, the program in the preset `agent`."""

import json
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from boxwright.sdk.agent_events import Answers, M
from boxwright.sdk.errors import (
    BoxwrightError,
    CommandNotStartedError,
    ConnectionLostError,
    GuestFaultError,
    StdinClosedError,
    UnsupportedError,
    WaitTimeoutError,
)
from boxwright.sdk.sync.execution import Execution

if TYPE_CHECKING:
    from boxwright.sdk.sync.box_ref import BoxRef

_CALL_SECONDS = 300
_MOST_ANSWERS = 10_000


class AgentCall:
    """One run of the program. Leaving `with` ends it, unless it `carries_on`."""

    def __init__(self, box: "BoxRef", operation: str, timeout: float | None = _CALL_SECONDS) -> None:
        self.carries_on = False
        self._box = box
        self._operation = operation
        self._timeout = timeout
        self._is_over = False
        self.execution: Execution

    def __enter__(self) -> "AgentCall":
        command = ["boxwright-agent", self._operation]
        try:
            self.execution = self._box.exec(command, stdin=True, background=True, timeout=self._timeout)
        except CommandNotStartedError as error:
            suggestion = 'Create the box with image_ref="agent".'
            raise UnsupportedError(error.message, operation=self._operation, suggestion=suggestion) from error
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BoxwrightError):
            if not self._is_over:
                (self.execution.detach() if self.carries_on else self.execution.kill())

    def answers(self, model: type[M], arguments: Mapping[str, object]) -> Generator[M, None]:
        operation, parser, complaint = self._operation, Answers(self._operation), ""
        given = {name: value for name, value in arguments.items() if value is not None}
        with suppress(StdinClosedError):  # It has timed out or failed already, and its result says which.
            self.execution.write(json.dumps(given), close=True)
        with closing(self.execution.__iter__()) as pieces:
            for piece in pieces:
                if piece.stream == "gap":
                    raise ConnectionLostError("the reader fell behind", operation=operation, suggestion="Read on.")
                if piece.stream == "stderr":
                    complaint = (complaint + piece.text)[-1000:]
                    continue
                for answer in parser.feed(piece.data, model):
                    yield answer
        result, self._is_over = self.execution.wait(), True
        if result.timed_out:
            raise WaitTimeoutError(f"the wait of {self._timeout:g} s ran out", operation=operation)
        if result.exit_code:
            raise GuestFaultError(f"boxwright-agent exited with {result.exit_code}: {complaint}", operation=operation)

    def first(self, model: type[M], arguments: Mapping[str, object]) -> M:
        with closing(self.answers(model, arguments)) as answers:
            for answer in answers:
                return answer
        raise GuestFaultError("the box gave no answer", operation=self._operation)


def ask(box: "BoxRef", operation: str, model: type[M], /, **arguments: object) -> M:
    with AgentCall(box, operation) as call:
        return call.first(model, arguments)


def ask_for_all(box: "BoxRef", operation: str, model: type[M], /, **arguments: object) -> list[M]:
    found: list[M] = []
    with AgentCall(box, operation) as call, closing(call.answers(model, arguments)) as answers:
        for answer in answers:
            if len(found) == _MOST_ANSWERS:
                raise GuestFaultError(f"the box gave more than {_MOST_ANSWERS} answers", operation=operation)
            found.append(answer)
    return found
