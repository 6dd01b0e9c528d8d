# Generated from aio/browser.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""The browsers of a box: endpoints for stock clients, and actions for those who have none."""

import builtins
import json
import secrets
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Literal, get_args

from boxwright.api.tunnels import DEFAULT_LINK_SECONDS
from boxwright.sdk.browser_answers import A, Engine, Evaluated, Listening, Page, PageOutline, Screenshot, decode
from boxwright.sdk.errors import CommandNotStartedError, InvalidArgumentError, NoBrowserError

if TYPE_CHECKING:
    from boxwright.sdk.sync.box_ref import BoxRef

Element = int | str
"""A number from `read`, or a CSS selector."""
Point = tuple[float, float]
"""Pixels from the window's left and top, as in a screenshot."""
Button = Literal["left", "middle", "right"]

ACTION_SECONDS = 60
_STARTING_SECONDS = 600
_LONGEST_REQUEST = 8 << 20
_NOT_FOUND = 127


class Browser:
    """It needs the preset `browser`, or an image built on it. Actions use Chromium's newest tab, one at a time.

    Each waits for the page that it leads to, and after `timeout` seconds stops that page's scripts and loading.
    """

    def __init__(self, box: "BoxRef") -> None:
        self._box = box

    def endpoint(self, engine: Engine = "chromium", *, seconds: float = DEFAULT_LINK_SECONDS) -> str:
        """A WebSocket URL: of the DevTools protocol for Chromium, and of WebDriver BiDi for Firefox.

        It is a private tunnel's link, so whoever has it can connect for `seconds`.
        """
        _require(engine in get_args(Engine), "endpoint", "name chromium or firefox; WebKit needs playwright_endpoint")
        return self._link(self._call("start", Listening, _STARTING_SECONDS, engine=engine), seconds)

    def playwright_endpoint(self, *, seconds: float = DEFAULT_LINK_SECONDS) -> str:
        """On Playwright's own image: the URL of its server, for `connect` of Chromium, Firefox and WebKit."""
        script = files("boxwright.sdk").joinpath("playwright_server.sh").read_text()
        command = ["sh", "-c", 'exec bash -s -- "$0"', secrets.token_hex(16)]
        result = self._box.exec(command, stdin=script, timeout=_STARTING_SECONDS)
        if result.exit_code == _NOT_FOUND:
            suggestion = "Use Playwright's image, or `endpoint` with the preset `browser`."
            raise NoBrowserError("this box has no Playwright", operation="browser.endpoint", suggestion=suggestion)
        return self._link(decode(result, Listening, "browser.endpoint"), seconds)

    def navigate(self, url: str, *, timeout: float = ACTION_SECONDS) -> Page:
        """A page that comes with an error status is shown like any other."""
        return self._call("navigate", Page, timeout, url=url)

    def back(self, *, timeout: float = ACTION_SECONDS) -> Page:
        """To the page before. From the first page of a tab that another opened, to that other."""
        return self._call("back", Page, timeout)

    def read(self, *, timeout: float = ACTION_SECONDS) -> PageOutline:
        """The whole page as text, with a number for each link and control. Those last until the page is left."""
        return self._call("read", PageOutline, timeout)

    def click(
        self,
        target: Element | Point,
        *,
        button: Button = "left",
        count: int = 1,
        confirm: bool = False,
        timeout: float = ACTION_SECONDS,
    ) -> Page:
        """If the page then asks for confirmation in a dialog, `confirm` is the answer."""
        _require(button in get_args(Button), "click", f"the button is one of {', '.join(get_args(Button))}")
        _require(count in (1, 2, 3), "click", "the count is 1, 2 or 3")
        return self._call("click", Page, timeout, target=target, button=button, count=count, confirm=confirm)

    def type(
        self, text: str, into: Element | None = None, *, submit: bool = False, timeout: float = ACTION_SECONDS
    ) -> Page:
        """Replace a field's text, or choose that option of a list. With no field, insert it at the cursor.

        `submit` presses Enter afterwards.
        """
        return self._call("type", Page, timeout, text=text, target=into, submit=submit)

    def press(self, keys: str, *, timeout: float = ACTION_SECONDS) -> Page:
        """One key after any modifiers, such as `Enter` or `Control+A`."""
        return self._call("press", Page, timeout, keys=keys)

    def scroll(
        self, down: float = 0, right: float = 0, *, over: Element | Point | None = None, timeout: float = ACTION_SECONDS
    ) -> Page:
        """Turn the wheel by these pixels, over the middle of the window unless told. Negative ones go up and left."""
        return self._call("scroll", Page, timeout, down=down, right=right, target=over)

    def screenshot(self, *, full_page: bool = False, timeout: float = ACTION_SECONDS) -> bytes:
        """As PNG."""
        return (self._call("screenshot", Screenshot, timeout, full_page=full_page)).png

    def evaluate(self, script: str, *arguments: Any, timeout: float = ACTION_SECONDS) -> Any:
        """The value of some JavaScript, as JSON holds it. A promise is awaited, and a function gets the arguments."""
        return (self._call("evaluate", Evaluated, timeout, script=script, arguments=arguments)).value

    def _link(self, server: Listening, seconds: float) -> str:
        tunnel = self._box.expose(server.port, link_seconds=seconds)
        assert tunnel.url
        return tunnel.url.replace("http", "ws", 1) + server.path

    def _call(self, action: str, model: builtins.type[A], timeout: float, **fields: Any) -> A:
        operation = f"browser.{action}"
        _require(timeout > 0, action, "the timeout must be above 0")
        try:
            line = json.dumps({"action": action, "timeout": timeout, **fields}, allow_nan=False, ensure_ascii=False)
            request = f"{line}\n".encode()
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(f"JSON cannot hold an argument: {error}", operation=operation) from None
        _require(len(request) <= _LONGEST_REQUEST, action, f"the arguments may take {_LONGEST_REQUEST >> 20} MiB")
        try:  # As input, since a command's arguments are listed and logged.
            result = self._box.exec(["boxwright-browser"], stdin=request, timeout=timeout + _STARTING_SECONDS)
        except CommandNotStartedError as error:
            raise NoBrowserError(f"this box has no browser: {error.message}", operation=operation) from None
        return decode(result, model, operation)


def _require(holds: bool, action: str, message: str) -> None:
    if not holds:
        raise InvalidArgumentError(message, operation=f"browser.{action}")
