"""What a request can ask for. Each action checks all its arguments before it does anything."""

from contextlib import AbstractContextManager

from Xlib.display import Display

from boxwright_desktop import keysyms, programs
from boxwright_desktop.errors import BadRequestError, choice, whole_number
from boxwright_desktop.keyboard import Keyboard
from boxwright_desktop.live_view import LiveView
from boxwright_desktop.mouse import BUTTONS, WHEEL, Mouse, Point
from boxwright_desktop.windows import Windows

_MOST_REPEATS = 1000
_SIDES = 200, 8192
_OUTPUT = "VNC-0"


class Actions:
    """Each public method is one. It returns bytes, or what becomes JSON."""

    def __init__(self, display: Display, windows: Windows, view: LiveView) -> None:
        self._root = display.screen().root
        self._windows = windows
        self._keyboard = Keyboard(display, windows)
        self._mouse = Mouse(display, windows)
        self._view = view
        self._dpi = 96

    def ready(self) -> None:
        """No request is read until the desktop is."""

    def screenshot(self, pointer: object) -> bytes:
        return programs.run("scrot", "--compression=3", *(["--pointer"] if pointer else []), "-")

    def screen_size(self) -> Point:
        geometry = self._root.get_geometry()
        return geometry.width, geometry.height

    def cursor_position(self) -> Point:
        return self._mouse.position()

    def resize(self, width: object, height: object, dpi: object = None) -> None:
        size = whole_number("width", width, *_SIDES), whole_number("height", height, *_SIDES)
        dpi = self._dpi if dpi is None else whole_number("dpi", dpi, 24, 960)
        if (size, dpi) == (self.screen_size(), self._dpi):
            return
        mode = f"{size[0]}x{size[1]}"
        timings = [str(side) for side in size for _ in range(4)]
        programs.run("xrandr", "--newmode", mode, "60", *timings, check=False)  # It may have that one already.
        programs.run("xrandr", "--addmode", _OUTPUT, mode)
        programs.run("xrandr", "--output", _OUTPUT, "--mode", mode, "--dpi", str(dpi))
        if dpi != self._dpi:
            programs.run("xfconf-query", "--channel=xsettings", "--property=/Xft/DPI", f"--set={dpi}")
            self._dpi = dpi
        self._windows.wait_for_manager()

    def move(self, x: object, y: object) -> None:
        self._mouse.move(self._point(x, y))

    def click(self, x: object, y: object, button: object, count: object, holding: object) -> None:
        number, clicks = choice("button", button, BUTTONS), whole_number("count", count, 1, 3)
        with self._at(x, y, holding):
            self._mouse.click(number, clicks)

    def scroll(self, x: object, y: object, direction: object, amount: object, holding: object) -> None:
        number, notches = choice("direction", direction, WHEEL), whole_number("amount", amount, 1, _MOST_REPEATS)
        with self._at(x, y, holding):
            self._mouse.scroll(number, notches)

    def drag(self, start: object, end: object, button: object, holding: object) -> None:
        number, points = choice("button", button, BUTTONS), (self._point(*_pair(start)), self._point(*_pair(end)))
        with self._keyboard.holding(_held(holding)):
            self._mouse.drag(number, *points)

    def type(self, text: object) -> None:
        self._keyboard.type(keysyms.of_text(text))

    def press(self, keys: object, repeat: object) -> None:
        self._keyboard.press([keysyms.of_combination(keys)] * whole_number("repeat", repeat, 1, _MOST_REPEATS))

    def live_view(self, view_only: object) -> str:
        return self._view.open(bool(view_only))

    def _at(self, x: object, y: object, holding: object) -> AbstractContextManager[None]:
        chord = _held(holding)
        if (x, y) != (None, None):
            self.move(x, y)
        return self._keyboard.holding(chord)

    def _point(self, x: object, y: object) -> Point:
        """X would take a point off the screen for the nearest one on it, and click whatever is there."""
        width, height = self.screen_size()
        return whole_number("x", x, 0, width - 1), whole_number("y", y, 0, height - 1)


def _pair(point: object) -> list[object]:
    if not (isinstance(point, list) and len(point) == 2):
        raise BadRequestError(f"a point is a pair of x and y, not {point!r:.40}")
    return point


def _held(keys: object) -> list[int]:
    return keysyms.of_combination(keys) if keys else []
