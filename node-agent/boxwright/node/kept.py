"""Counts what the node keeps beside the disks of boxes and Volumes, which the budget counts in full."""

import asyncio
import contextlib
import glob
import os
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NoReturn

from boxwright.node.boxes.room import Room
from boxwright.node.images.folders import allocated_bytes

_SAVES = ("boxes/*/saved/*", "snapshots/[!.]*/*", "forks/*/*", "fetched/*/*")
# Saves link to these, which are a box's own disk or part of a cache.
_COUNTED_ELSEWHERE = ("boxes/*/disk", "images/*/*", "images/*/templates/*/*", "stems/*/*/*", "system/*")
_SOONEST_SECONDS = 3.0
_REST = 50  # Times as long as a count took, so that a million files cost no more than a few.


def saved_bytes(state: Path) -> int:
    """Of paused memory, Snapshots, imports and forks. A file that several of them share counts once."""
    elsewhere = {file.st_ino for file in _files(state, _COUNTED_ELSEWHERE)}
    return sum(
        {file.st_ino: file.st_blocks * 512 for file in _files(state, _SAVES) if file.st_ino not in elsewhere}.values()
    )


def volume_bytes(state: Path, counted: Collection[str]) -> int:
    """Of directories, files that await upload, and the retained data of deleted Volumes."""
    return sum(allocated_bytes(folder) for folder in (state / "volumes").iterdir() if folder.name not in counted)


async def keep_counting(state: Path, room: Room, on_change: Callable[[], None]) -> NoReturn:
    async def follow(kind: str, count: Callable[[], int]) -> NoReturn:
        while True:
            started, before = time.monotonic(), room.kept[kind]
            found = await asyncio.to_thread(count)
            if room.note_kept(kind, found + room.kept[kind] - before):  # With what was admitted meanwhile.
                on_change()
            await asyncio.sleep(max(_SOONEST_SECONDS, _REST * (time.monotonic() - started)))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(follow("saves", lambda: saved_bytes(state)))
        await follow("volumes", lambda: volume_bytes(state, room.holders()))


def _files(state: Path, patterns: Collection[str]) -> Iterator[os.stat_result]:
    for pattern in patterns:
        for path in glob.iglob(pattern, root_dir=state, include_hidden=True):
            with contextlib.suppress(FileNotFoundError):  # It may go at any moment.
                yield (state / path).lstat()
