"""Moves the pointer and presses its buttons."""

import time

from Xlib import X
from Xlib.display import Display

from boxwright_desktop.windows import Windows

BUTTONS = {"left": 1, "middle": 2, "right": 3}
WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}

_DRAG_STEPS = 16  # Programs take a single jump for a click, or for a drag that never reached a target.
_STEP_SECONDS = 0.01

Point = tuple[int, int]


class Mouse:
    def __init__(self, display: Display, windows: Windows) -> None:
        self._display = display
        self._windows = windows

    def position(self) -> Point:
        pointer = self._display.screen().root.query_pointer()
        return pointer.root_x, pointer.root_y

    def move(self, point: Point) -> None:
        self._display.xtest_fake_input(X.MotionNotify, x=point[0], y=point[1])
        self._display.sync()

    def click(self, button: int, count: int) -> None:
        """The clicks go in one write, so X stamps them close together however busy the box is."""
        for _ in range(count):
            self._display.xtest_fake_input(X.ButtonPress, button)
            self._display.xtest_fake_input(X.ButtonRelease, button)
        self._windows.wait_for_manager()

    def scroll(self, button: int, notches: int) -> None:
        """One at a time, since a window manager that is behind can swallow a notch."""
        for _ in range(notches):
            self.click(button, 1)

    def drag(self, button: int, start: Point, end: Point) -> None:
        self.move(start)
        self._display.xtest_fake_input(X.ButtonPress, button)
        try:
            self._windows.wait_for_manager()
            for step in range(1, _DRAG_STEPS + 1):
                x, y = (
                    begin + (finish - begin) * step // _DRAG_STEPS for begin, finish in zip(start, end, strict=True)
                )
                self.move((x, y))
                time.sleep(_STEP_SECONDS)
            self._windows.wait_for_active()
        finally:
            self._display.xtest_fake_input(X.ButtonRelease, button)
            self._windows.wait_for_manager()
