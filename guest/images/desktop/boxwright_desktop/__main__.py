"""The desktop's server. It takes one request at a time, so the keys and clicks of two callers never mix."""

import contextlib
import errno
import json
import select
import socket
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NoReturn

from boxwright_desktop import session
from boxwright_desktop.actions import Actions
from boxwright_desktop.errors import DesktopError, choice
from boxwright_desktop.live_view import LiveView
from boxwright_desktop.windows import Windows

_CLIENT_SECONDS = 60
_POLL_SECONDS = 0.1


def start_desktop() -> Actions:
    view = LiveView(Path(tempfile.mkdtemp(prefix=".desktop-")))
    display = session.start(view)
    windows = Windows(display)
    while not windows.has_desktop_and_panel():
        time.sleep(_POLL_SECONDS)
    actions = Actions(display, windows, view)
    if "--settle" in sys.argv:
        actions.press("shift", 1)  # The first key makes every program read the layout.
        actions.screenshot(pointer=True)
        session.settle()
    return actions


def serve(listener: socket.socket, actions: Actions) -> NoReturn:
    while True:
        connection, _ = listener.accept()
        connection.settimeout(_CLIENT_SECONDS)
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as reader:
            request = reader.read()
            if not _has_left(connection):  # A click that was given up on must not happen later.
                connection.sendall(_answer(request, actions))


def _answer(request: bytes, actions: Actions) -> bytes:
    known = {name: getattr(actions, name) for name in vars(Actions) if not name.startswith("_")}
    try:
        arguments = json.loads(request)
        result = choice("action", arguments.pop("action"), known)(**arguments)
    except DesktopError as error:
        return _refusal(error)
    except Exception:
        return _refusal(DesktopError(traceback.format_exc(limit=-1)))
    return b"\0" + (result if isinstance(result, bytes) else json.dumps(result).encode())


def _refusal(error: DesktopError) -> bytes:
    return bytes([error.exit_code]) + str(error).encode(errors="replace")


def _has_left(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return bool(poll.poll(0))


def main() -> None:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind("\0boxwright-desktop")
    except OSError as error:
        sys.exit(0 if error.errno == errno.EADDRINUSE else str(error))
    listener.listen(1024)
    try:
        actions = start_desktop()
    except DesktopError as error:
        sys.exit(str(error))
    serve(listener, actions)


main()
