"""Measuring and removing folders whose depth and size a stranger chose, so without recursion."""

import contextlib
import os
from pathlib import Path

from boxwright.aio.programs import run_program

REMOVE = ("rm", "-rf", "--one-file-system", "--")


def allocated_bytes(folder: Path) -> int:
    """The space that a folder takes on disk. It may change or vanish meanwhile."""
    total = 0
    pending = [str(folder)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return total


async def remove(*folders: Path) -> None:
    await run_program(*REMOVE, *folders)
