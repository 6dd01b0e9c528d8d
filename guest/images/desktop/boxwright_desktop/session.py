"""Starts the X server, the message bus and Xfce."""

import os
import subprocess
import threading
import time
from pathlib import Path

from Xlib.display import Display

from boxwright_desktop import programs
from boxwright_desktop.errors import DesktopError
from boxwright_desktop.live_view import LiveView

# The image sets these too, for commands. A box may have others of its own.
_ENVIRONMENT = {"DISPLAY": ":0", "DBUS_SESSION_BUS_ADDRESS": "unix:abstract=boxwright-desktop-bus"}
_POLL_SECONDS = 0.05
_QUIET_POLLS = 6
_MOST_POLLS = 600


def start(view: LiveView) -> Display:
    """The server ends when one of them does, as at a log-out. The next request then starts them all anew."""
    os.environ.update(_ENVIRONMENT)
    screen = "-geometry", "1024x768", "-depth", "24", "-dpi", "96", "-s", "0"
    # With -displayfd, it takes no lock file, which a box that was stopped would find in its way.
    _start_and_wait("Xtigervnc", ":0", "-displayfd", "1", "-nolisten", "tcp", *screen, *view.server_options)
    address = _ENVIRONMENT["DBUS_SESSION_BUS_ADDRESS"]
    _start_and_wait("dbus-daemon", "--session", "--nofork", f"--address={address}", "--print-address")
    display = Display()
    display.set_error_handler(lambda *_: None)  # A window may go at any time.
    _end_with("xfce4-session", programs.start("xfce4-session"))
    return display


def settle() -> None:
    """Until nothing else wants the CPU. Work that is left when a template is saved is done again in every box."""
    quiet = 0
    for _ in range(_MOST_POLLS):
        time.sleep(_POLL_SECONDS)
        quiet = quiet + 1 if Path("/proc/loadavg").read_text().split()[3].startswith("1/") else 0
        if quiet == _QUIET_POLLS:
            return


def _start_and_wait(*command: str) -> None:
    """For a program that prints a line when it is ready."""
    process = programs.start(*command, stdout=subprocess.PIPE)
    if not (process.stdout and process.stdout.readline()):
        raise DesktopError(f"{command[0]} did not start")
    _end_with(command[0], process)


def _end_with(name: str, process: subprocess.Popen[bytes]) -> None:
    def wait() -> None:
        code = process.wait()
        os.write(2, f"{name} has ended with code {code}, and the desktop with it\n".encode())
        os._exit(1 if code else 0)

    threading.Thread(target=wait, daemon=True).start()
