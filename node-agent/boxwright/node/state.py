"""A node's state folder, which one process at a time may use."""

import fcntl
import os
from pathlib import Path


class StateInUseError(Exception):
    pass


def claim_state(folder: Path) -> Path:
    """Hold the folder for as long as this process lives."""
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StateInUseError(f"a node agent is using {folder}") from None
    return folder.resolve()
