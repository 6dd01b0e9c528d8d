"""Disk files. The writable ones, of boxes, are sparse and hold ext4."""

import errno
import os
from pathlib import Path

from boxwright.aio.programs import run_program

_PMEM_ALIGNMENT = 2 << 20


def pad_for_pmem(path: Path) -> None:
    size = path.stat().st_size
    os.truncate(path, size + -size % _PMEM_ALIGNMENT)


async def format_disk(path: Path, size: int) -> None:
    """It writes as little as it can, since every new box starts with a copy."""
    path.touch(mode=0o600)
    os.truncate(path, size)
    layout = ("-T", "default", "-b", "4096", "-i", "8192", "-m", "0", "-O", "^resize_inode,meta_bg")
    lazily = ("-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard")
    await run_program("mkfs.ext4", "-q", "-F", *layout, *lazily, path)


def copy_disk(source: Path, target: Path) -> None:
    """Keeps the holes, and shares the blocks on a file system that can."""
    with source.open("rb", buffering=0) as reading, target.open("wb", buffering=0) as writing:
        writing.truncate(reading.seek(0, os.SEEK_END))
        position = 0
        while (position := _next_data(reading.fileno(), position)) >= 0:
            end = reading.seek(position, os.SEEK_HOLE)
            while position < end:
                position += os.copy_file_range(reading.fileno(), writing.fileno(), end - position, position, position)


def _next_data(file: int, position: int) -> int:
    try:
        return os.lseek(file, position, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return -1
