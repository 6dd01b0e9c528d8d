"""The programs that the server runs."""

import subprocess
from typing import Any

from boxwright_desktop.errors import DesktopError


def start(*command: str, **options: Any) -> subprocess.Popen[bytes]:
    """It ends with the server, however that ends, and so is never in the next one's way."""
    return subprocess.Popen(["setpriv", "--pdeathsig=TERM", *command], **options)


def run(*command: str, stdin: bytes = b"", check: bool = True) -> bytes:
    result = subprocess.run(command, input=stdin, capture_output=True)
    if check and result.returncode != 0:
        raise DesktopError(f"{command[0]} failed: {result.stderr.decode(errors='replace').strip()}")
    return result.stdout
