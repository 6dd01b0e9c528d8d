"""Disk files. The writable ones, of boxes, are sparse and hold ext4."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from boxwright.aio.programs import run_program

Extent = tuple[int, int]  # An offset and a length.

DISK_RESERVE_BYTES = 256 << 20  # For running boxes, which must wait when there is no room.

_COPY_STEP = 64 << 20
_PMEM_ALIGNMENT = 2 << 20


def pad_for_pmem(path: Path) -> None:
    size = path.stat().st_size
    os.truncate(path, size + -size % _PMEM_ALIGNMENT)


async def format_disk(path: Path, size: int, content: Path | None = None) -> None:
    """It writes as little as it can, since every new box starts with a copy."""
    path.touch(mode=0o600)
    os.truncate(path, size)
    layout = ("-T", "default", "-b", "4096", "-i", "8192", "-m", "0", "-O", "^resize_inode,meta_bg")
    lazily = ("-E", "lazy_itable_init=1,lazy_journal_init=1,nodiscard")
    await run_program("mkfs.ext4", "-q", "-F", *layout, *lazily, *(("-d", content) if content else ()), path)


def copy_disk(source: Path, target: Path) -> None:
    """Keeps the holes, and shares the blocks on a file system that can."""
    with source.open("rb", buffering=0) as reading, target.open("wb", buffering=0) as writing:
        size = writing.truncate(reading.seek(0, os.SEEK_END))
        copy_data(reading.fileno(), writing.fileno(), 0, size)


def copy_data(source: int, target: int, start: int, end: int) -> None:
    """Copy what is no hole between two offsets, to the same place."""
    for position, length in data_extents(source, start, end):
        stop = position + length
        while position < stop:
            require_room(target, step := min(stop - position, _COPY_STEP))
            position += os.copy_file_range(source, target, step, position, position)


def require_room(place: int | Path, size: int) -> None:
    """Fail as a full disk would, but while there is still a reserve."""
    disk = os.statvfs(place)
    if disk.f_bavail * disk.f_frsize < size + DISK_RESERVE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def data_extents(file: int, start: int, end: int) -> Iterator[Extent]:
    try:
        while start < end and (start := os.lseek(file, start, os.SEEK_DATA)) < end:
            stop = min(os.lseek(file, start, os.SEEK_HOLE), end)
            yield start, stop - start
            start = stop
    except OSError as error:
        if error.errno != errno.ENXIO:  # Only a hole is left.
            raise
