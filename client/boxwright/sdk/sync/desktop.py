# Generated from aio/desktop.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""The screen, mouse and keyboard of a box of the preset `desktop`."""

import json
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import urlencode

from pydantic import TypeAdapter, ValidationError

from boxwright.api.tunnels import DEFAULT_LINK_SECONDS, TunnelInfo
from boxwright.sdk import errors

if TYPE_CHECKING:
    from boxwright.sdk.sync.box_ref import BoxRef

T = TypeVar("T")
Button = Literal["left", "middle", "right"]
Direction = Literal["up", "down", "left", "right"]
Keys = str | Sequence[str]
Point = tuple[int, int]

_PROGRAM = "boxwright-desktop"
_BAD_REQUEST = 2  # Its exit code.
_VIEW_PORT = 6081
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SECONDS = 600  # Any call may have to start the desktop, and emulation is slow.


class Desktop:
    """Points are pixels from the top left corner. A click or scroll without one happens where the pointer is.

    Keys are a combination such as "ctrl+shift+t", or a list of its names. `holding` keeps them down meanwhile.
    """

    def __init__(self, box: "BoxRef") -> None:
        self._box = box

    def wait_until_ready(self, timeout: float = _SECONDS) -> None:
        """Start the desktop if it is not running. Every other call does that too.

        If `timeout` runs out, the desktop carries on starting.
        """
        self._ask("ready", timeout)

    def screenshot(self, *, pointer: bool = True) -> bytes:
        """The whole screen, as a PNG."""
        if not (png := self._ask("screenshot", pointer=pointer)).startswith(_PNG_SIGNATURE):
            raise errors.GuestFaultError("the box's screenshot is no PNG", operation="desktop")
        return png

    def screen_size(self) -> tuple[int, int]:
        return _parse(self._ask("screen_size"), tuple[int, int])

    def resize(self, width: int, height: int, *, dpi: int | None = None) -> None:
        self._ask("resize", width=width, height=height, dpi=dpi)

    def cursor_position(self) -> Point:
        return _parse(self._ask("cursor_position"), tuple[int, int])

    def move(self, x: int, y: int) -> None:
        self._ask("move", x=x, y=y)

    def click(
        self,
        x: int | None = None,
        y: int | None = None,
        *,
        button: Button = "left",
        count: int = 1,
        holding: Keys = (),
    ) -> None:
        self._ask("click", x=x, y=y, button=button, count=count, holding=holding)

    def right_click(self, x: int | None = None, y: int | None = None) -> None:
        self.click(x, y, button="right")

    def middle_click(self, x: int | None = None, y: int | None = None) -> None:
        self.click(x, y, button="middle")

    def double_click(self, x: int | None = None, y: int | None = None) -> None:
        self.click(x, y, count=2)

    def triple_click(self, x: int | None = None, y: int | None = None) -> None:
        self.click(x, y, count=3)

    def drag(self, start: Point, end: Point, *, button: Button = "left", holding: Keys = ()) -> None:
        self._ask("drag", start=start, end=end, button=button, holding=holding)

    def scroll(
        self,
        direction: Direction = "down",
        amount: int = 3,
        *,
        x: int | None = None,
        y: int | None = None,
        holding: Keys = (),
    ) -> None:
        """Turn the wheel by `amount` notches."""
        self._ask("scroll", x=x, y=y, direction=direction, amount=amount, holding=holding)

    def type(self, text: str) -> None:
        """Type any Unicode text into the active window. A newline is Enter."""
        self._ask("type", text=text)

    def press(self, keys: Keys, *, repeat: int = 1) -> None:
        self._ask("press", keys=keys, repeat=repeat)

    def live_view(self, *, view_only: bool = False, link_seconds: float = DEFAULT_LINK_SECONDS) -> TunnelInfo:
        """A private tunnel whose `url` shows the screen in a web browser, and takes input unless `view_only`."""
        password = _parse(self._ask("live_view", view_only=view_only), str)
        tunnel = self._box.expose(_VIEW_PORT, link_seconds=link_seconds)
        options = {"autoconnect": 1, "reconnect": 1, "resize": "scale", "view_only": int(view_only)}
        # A browser keeps the fragment to itself, so the password gets into no server's log.
        return tunnel.model_copy(update={"url": f"{tunnel.url}vnc.html#{urlencode(options | {'password': password})}"})

    def _ask(self, action: str, wait: float | None = None, **arguments: Any) -> bytes:
        """The request goes by stdin, where nothing reads it as syntax and no log or list of commands shows it.

        A command that is given up on is killed, with a desktop that it was starting. With `wait`, it is left to finish.
        """
        request = json.dumps({"action": action, **arguments}, default=_as_integer)
        timeout = max(wait or 0, _SECONDS)
        try:
            if wait is None:
                result = self._box.exec([_PROGRAM], stdin=request, timeout=timeout)
            else:
                execution = self._box.exec([_PROGRAM], stdin=request, timeout=timeout, background=True)
                result = execution.wait(wait)
        except errors.CommandNotStartedError as error:
            raise errors.NoDesktopError(f"this box has no desktop: {error.message}", operation="desktop") from None
        if result.timed_out:
            raise errors.WaitTimeoutError(f"the desktop did not answer in {timeout:g} s", operation="desktop")
        if result.exit_code:
            kind = errors.InvalidArgumentError if result.exit_code == _BAD_REQUEST else errors.DesktopError
            raise kind(result.stderr[-1000:].strip() or f"{_PROGRAM} was killed", operation="desktop")
        return result.check().stdout_bytes


def _as_integer(value: Any) -> int:
    """For such as numpy's integers, which `json` does not know."""
    try:
        return operator.index(value)
    except TypeError:
        message = f"the desktop takes text, whole numbers and lists of them, not {type(value).__name__}"
        raise errors.InvalidArgumentError(message, operation="desktop") from None


def _parse(answer: bytes, kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_json(answer)
    except ValidationError:
        raise errors.GuestFaultError(f"the desktop answered {answer[:100]!r}", operation="desktop") from None
