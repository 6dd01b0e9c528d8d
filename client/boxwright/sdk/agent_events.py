"""What a box says of its coding agents."""

from collections.abc import Iterator
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError

from boxwright.api.base import Output
from boxwright.sdk.errors import GuestFaultError, TurnFailedError, kind_of

M = TypeVar("M", bound=BaseModel)
_LINE_BYTES = 8 << 20
# A box must not pass itself off as the gateway, say as one that has lost the box.
_REFUSALS = {
    *("invalid_argument", "unsupported", "already_exists", "not_found", "file_not_found"),
    *("agent_not_found", "agent_busy", "no_model_key"),
}


class AgentInfo(Output):
    name: str
    program: str
    cwd: str
    model: str
    """Empty for the program's own default."""
    turns: int
    busy: bool


class AgentEvent(Output):
    """A turn begins with `prompt`, and finishes with `end`."""

    kind: Literal["prompt", "message", "thinking", "tool_call", "tool_result", "notice", "end"]
    index: int
    """Its place in the turn, from 0."""
    text: str = ""
    """For `end`, the agent's last message, or why the turn did not complete."""
    call_id: str | None = None
    """The same in a `tool_call` and its `tool_result`."""
    tool: str | None = None
    """`shell`, whose input has a `command`, or the vendor's name for another tool."""
    input: dict[str, Any] = Field(default_factory=dict)
    failed: bool = False
    """Of a `tool_result`."""
    status: Literal["completed", "failed", "cancelled"] | None = None
    """Of `end`, as the token counts are."""
    input_tokens: int | None = None
    output_tokens: int | None = None

    def check(self) -> Self:
        """Raise if this is the end of a turn that did not complete."""
        if self.status in ("failed", "cancelled"):
            raise TurnFailedError(self.text, operation="turn", code=f"turn_{self.status}")
        return self

    def __str__(self) -> str:
        detail = f"{self.tool} {self.input.get('command', self.input)}" if self.kind == "tool_call" else self.text
        return f"{self.status or self.kind}: {detail}"


class Named(Output):
    name: str


class TurnBegun(Output):
    turn: int


class RunningTurn(Output):
    execution: str


class _Refusal(Output):
    class Error(Output):
        code: str
        message: str
        suggestion: str

    error: Error


class Answers:
    """Parses the output of `boxwright-agent` as it comes."""

    def __init__(self, operation: str) -> None:
        self._operation = operation
        self._rest = bytearray()

    def feed(self, data: bytes, model: type[M]) -> Iterator[M]:
        *ends, beginning = data.split(b"\n")
        for end in ends:
            line, self._rest = self._rest + end, bytearray()
            yield self._parse(bytes(line), model)
        self._rest += beginning
        if len(self._rest) > _LINE_BYTES:
            raise GuestFaultError(f"the box sent a line of over {_LINE_BYTES} bytes", operation=self._operation)

    def _parse(self, line: bytes, model: type[M]) -> M:
        try:
            if not line.startswith(b'{"error":'):
                return model.model_validate_json(line)
            error = _Refusal.model_validate_json(line).error
        except ValidationError:
            raise GuestFaultError(f"the box answered {line[:200]!r}", operation=self._operation) from None
        kind = kind_of(error.code) if error.code in _REFUSALS else GuestFaultError
        raise kind(error.message, operation=self._operation, suggestion=error.suggestion)
