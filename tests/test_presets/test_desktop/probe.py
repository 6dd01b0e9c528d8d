"""A window that tells what input it got."""

import io
import re
from typing import NamedTuple

from PIL import Image

from tests.support.waiting import eventually

BACKGROUND = (51, 76, 102)
SHIFT, CONTROL, LEFT_BUTTON = 0x1, 0x4, 0x100

_LOG = "/tmp/xev.log"
_MARK = "F20"  # No key has it at first, and nothing else listens for it.
_EVENT = re.compile(
    r"(\w+) event, .*\n.* root:\((\d+),(\d+)\),\n +state (\w+), "
    r"(?:button (\d+)|keycode \d+ \(keysym \w+, (\w+))?"
)


class Event(NamedTuple):
    kind: str
    what: int | str | None
    point: tuple[int, int]
    state: int


class Probe:
    """It covers the points from (310, 240) to (690, 490), and has the focus."""

    def __init__(self, box):
        self._box = box
        self._read = 0

    def __enter__(self):
        command = f"exec stdbuf -oL xev -geometry 400x300+300+200 -event mouse -event keyboard > {_LOG}"
        self._xev = self._box.exec(command, background=True)
        wait_for_window(self._box, "Event Tester")
        return self

    def __exit__(self, *_):
        self._xev.kill()
        self._xev.wait()

    def events(self, *kinds):
        """Those that have come since the last call."""
        self._box.desktop.press(_MARK)
        fresh = eventually(self._up_to_the_mark)
        self._read += len(fresh)
        return [event for event in fresh if event.kind in kinds and event.what != _MARK]

    def _up_to_the_mark(self):
        fresh = [
            Event(kind, int(button) if button else key or None, (int(x), int(y)), int(state, 16))
            for kind, x, y, state, button, key in _EVENT.findall(self._box.files.read(_LOG).decode())
        ][self._read :]
        return fresh if fresh and fresh[-1][:2] == ("KeyRelease", _MARK) else None


def wait_for_window(box, title):
    command = ["xdotool", "search", "--sync", "--onlyvisible", "--name", title, "windowactivate", "--sync"]
    box.exec(command, timeout=600).check()


def picture(png):
    return Image.open(io.BytesIO(png)).convert("RGB")
