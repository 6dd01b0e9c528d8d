"""Serves the screen to web browsers, from the first time that someone asks.

A tunnel is not the only way to its port: a page in the box's own browser can connect, and an E2B sandbox's ports are
public. So the X server asks for a password too. It has none until then, since a template's would be every box's.
"""

import secrets
import socket
import subprocess
from pathlib import Path

from boxwright_desktop import programs
from boxwright_desktop.errors import DesktopError

PORT = 6081  # E2B's clients start a viewer of their own on 6080.
_PASSWORD_BYTES = 6  # As text, they are the eight characters that VNC reads.


class LiveView:
    def __init__(self, private_folder: Path) -> None:
        self._socket = private_folder / "vnc"
        self._password_file = private_folder / "passwords"
        self._passwords: list[str] = []
        self._drawn_in: str | None = None
        self._proxy: subprocess.Popen[bytes] | None = None

    @property
    def server_options(self) -> list[str]:
        listening = "-rfbport=-1", f"-rfbunixpath={self._socket}"
        admitting = "-SecurityTypes=VncAuth", f"-PasswordFile={self._password_file}", "-AlwaysShared"
        return [*listening, *admitting, "-AcceptSetDesktopSize=0", "-desktop=Boxwright"]

    def open(self, view_only: bool) -> str:
        """Returns the password. With the one that is only for viewing, the X server ignores a viewer's input."""
        if self._drawn_in != (box := socket.gethostname()):  # A fork wakes with its parent's.
            passwords = [secrets.token_urlsafe(_PASSWORD_BYTES) for _ in ("control", "view")]
            lines = "".join(f"{password}\n" for password in passwords).encode()
            self._password_file.write_bytes(programs.run("tigervncpasswd", "-f", stdin=lines))
            self._passwords, self._drawn_in = passwords, box
        if not self._proxy or self._proxy.poll() is not None:
            self._start_proxy()
        return self._passwords[view_only]

    def _start_proxy(self) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", PORT))
        except OSError as error:
            raise DesktopError(f"the live view cannot have port {PORT}: {error.strerror}") from None
        with listener:  # Connections wait in it while the proxy starts.
            options = "--inetd", "--web=/opt/noVNC", f"--unix-target={self._socket}"
            self._proxy = programs.start("websockify", *options, stdin=listener)
