"""What the browser of a box gives back. No I/O happens here."""

from typing import Literal, TypeVar

from pydantic import Base64Bytes, Field, JsonValue, ValidationError

from boxwright.api.base import Output
from boxwright.sdk.errors import BrowserError, InvalidArgumentError
from boxwright.sdk.results import ExecResult

_SUGGESTIONS = {
    "element_not_found": "Read the page again, and use a number from that.",
    "element_not_usable": "Read the page or take a screenshot, to see what it shows now.",
    "navigation_failed": "Check the URL, and that the box's egress rules allow its host.",
    "script_failed": "Correct the script.",
    "browser_timeout": "Read the page to see how far it got, or allow more time.",
}


class Page(Output):
    """The tab after an action."""

    url: str
    title: str
    status: int | None = Field(description="The HTTP status with which it came.")
    notes: list[str] = Field(description="What else has happened, such as a dialog or a crash.")


class PageOutline(Page):
    text: str = Field(description="A line for each part. Those that can be clicked or filled begin with a number.")


class Screenshot(Output):
    png: Base64Bytes


class Evaluated(Output):
    value: JsonValue


class Listening(Output):
    port: int
    path: str = Field("", pattern=r"^\w*$")


class _Fault(Output):
    code: str
    message: str


class _Refusal(Output):
    error: _Fault


Engine = Literal["chromium", "firefox"]
A = TypeVar("A", bound=Output)


def decode(result: ExecResult, model: type[A], operation: str) -> A:
    try:
        if not result.stdout_bytes.startswith(b'{"error":'):
            return model.model_validate_json(result.stdout_bytes)
        fault = _Refusal.model_validate_json(result.stdout_bytes).error
    except ValidationError as error:
        why = result.stderr[-1000:].strip() or (error.errors()[0]["msg"] if result.stdout_bytes else "it has ended")
        why = "it took too long" if result.timed_out else "it is too large" if result.lost else why
        raise BrowserError(f"the browser's server gave no usable answer: {why}", operation=operation) from None
    if fault.code == InvalidArgumentError.code:
        raise InvalidArgumentError(fault.message, operation=operation)
    code = fault.code if fault.code in _SUGGESTIONS else ""
    raise BrowserError(fault.message, operation=operation, code=code, suggestion=_SUGGESTIONS.get(code, ""))
