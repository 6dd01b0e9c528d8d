"""X delivers input and moves on. This finds out when those who get it have caught up."""

import select
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from Xlib import X
from Xlib.display import Display
from Xlib.error import BadWindow
from Xlib.protocol.event import ClientMessage

from boxwright_desktop.errors import DesktopError

_PATIENCE_SECONDS = 30
_MANAGER_SECONDS = 5
_UNASKED_SECONDS = 0.5  # What a program gets that cannot be asked whether it has caught up.


class Windows:
    def __init__(self, display: Display) -> None:
        self._display = display
        self._root = display.screen().root
        self._unseen = self._root.create_window(0, 0, 1, 1, 0, X.CopyFromParent, event_mask=X.StructureNotifyMask)
        self._serial = 0

    def has_desktop_and_panel(self) -> bool:
        with suppress(BadWindow):
            windows = map(self._window, self._values(self._root, "_NET_CLIENT_LIST"))
            kinds = {kind for window in windows for kind in self._values(window, "_NET_WM_WINDOW_TYPE")}
            return kinds >= {self._display.get_atom(f"_NET_WM_WINDOW_TYPE_{kind}") for kind in ("DESKTOP", "DOCK")}
        return False

    def wait_for_manager(self) -> None:
        """Until it has moved the focus after a click. It grants a window's new width only after what came earlier."""
        self._serial += 1
        width = 2 + self._serial % 1000
        self._unseen.configure(width=width)
        self._wait_for(lambda event: event.type == X.ConfigureNotify and event.width == width, _MANAGER_SECONDS)

    def wait_for_active(self) -> None:
        """Until the active window's program has read the input that it was sent."""
        ping = self._display.get_atom("_NET_WM_PING")
        with suppress(BadWindow):
            for window in map(self._window, filter(None, self._values(self._root, "_NET_ACTIVE_WINDOW")[:1])):
                if ping in self._values(window, "WM_PROTOCOLS"):
                    self._ping(window, ping)
                    return
        time.sleep(_UNASKED_SECONDS)

    def _ping(self, window: Any, ping: int) -> None:
        self._serial += 1
        question = [ping, self._serial, window.id, 0, 0]

        def is_answer(event: Any) -> bool:
            if event.type == X.ClientMessage:
                return list(event.data[1][:2]) == question[:2]
            return bool(event.type in (X.UnmapNotify, X.DestroyNotify) and event.window.id == window.id)

        protocols = self._display.get_atom("WM_PROTOCOLS")
        self._root.change_attributes(event_mask=X.SubstructureNotifyMask)
        window.change_attributes(event_mask=X.StructureNotifyMask)
        try:
            window.get_attributes()  # It raises if the window went before it was watched.
            window.send_event(ClientMessage(window=window, client_type=protocols, data=(32, question)))
            if not self._wait_for(is_answer, _PATIENCE_SECONDS):
                raise DesktopError(
                    f"the active window has read no input for {_PATIENCE_SECONDS} s, and got only a part"
                )
        finally:
            for watched in (self._root, window):
                watched.change_attributes(event_mask=X.NoEventMask)

    def _wait_for(self, is_wanted: Callable[[Any], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        self._display.flush()
        while True:
            while self._display.pending_events():
                if is_wanted(self._display.next_event()):
                    return True
            if not select.select([self._display], [], [], max(0, deadline - time.monotonic()))[0]:
                return False

    def _window(self, id: int) -> Any:
        return self._display.create_resource_object("window", id)

    def _values(self, window: Any, name: str) -> list[int]:
        found = window.get_full_property(self._display.get_atom(name), X.AnyPropertyType)
        return list(found.value) if found else []
