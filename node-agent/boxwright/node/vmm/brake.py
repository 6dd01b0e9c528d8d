"""Freezes the VMs that would fill the node's disk.

Disks are sparse, and a guest has long acknowledged a write when that finds no room on the node. All it could get then
is an I/O error, which loses the write and its file system's journal. A VM that waits loses nothing.
"""

import asyncio
import contextlib
import math
import os
import shutil
import threading
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

from boxwright.aio.waiting import in_thread
from boxwright.node.disks import DISK_RESERVE_BYTES
from boxwright.node.vmm.jail import Jail, Jails

K = TypeVar("K", bound=Hashable)

LAST_BYTES = 64 << 20  # With less than this, every VM waits.

_SHORT_SHARE = 20  # Room is short below this part of the file system,
_SHORT_BYTES = 2 * DISK_RESERVE_BYTES  # or below this, which leaves the others room to start and to pause.
_SHARE = 4
_FASTEST_FILL = 16 << 30  # Bytes a second. Each look comes before even this could have taken what is free.
_SOONEST_LOOK, _LATEST_LOOK = 0.005, 1.0
_NOTICEABLE_BYTES = 1 << 20


class Rations(Generic[K]):
    """Once room is short, each writer may take a quarter of what is free. However many do, some is left. No I/O."""

    def __init__(self) -> None:
        self._began_with: dict[K, float] = {}

    def renew(self, writer: K) -> None:
        self._began_with[writer] = math.inf

    def exceeded(self, free: int, sizes: Mapping[K, int], waiting: set[K]) -> set[K]:
        """Who has to wait. One that waits already needs twice the room to go on, so that it does not flutter."""
        self._began_with = {
            # One that an earlier agent froze has had its share.
            key: min(size, self._began_with.get(key, -math.inf if key in waiting else size))
            for key, size in sizes.items()
        }
        return {
            key
            for key, size in sizes.items()
            if free < max(LAST_BYTES, _SHARE * (size - self._began_with[key])) * (2 if key in waiting else 1)
        }


class Brake:
    """It has a thread of its own, since a disk that is being flooded can hold up the event loop."""

    def __init__(self, jails: Jails) -> None:
        self._jails = jails
        self._rations: Rations[Jail] = Rations()
        self._judged: tuple[int, int] | None = None

    async def run(self) -> None:
        """Cancelling it leaves frozen what is frozen."""
        ended = threading.Event()
        looking = asyncio.create_task(in_thread(self._keep_looking, ended))
        try:
            await asyncio.shield(looking)
        finally:
            ended.set()
            await asyncio.wait([looking])

    def _keep_looking(self, ended: threading.Event) -> None:
        pause = 0.0
        while not ended.wait(pause):
            disk = shutil.disk_usage(self._jails.folder)
            self._look(disk.free, is_short=disk.free < max(disk.total // _SHORT_SHARE, _SHORT_BYTES))
            pause = min(max(disk.free / _FASTEST_FILL, _SOONEST_LOOK), _LATEST_LOOK)

    def _look(self, free: int, *, is_short: bool) -> None:
        jails = list(self._jails.alive.copy())
        frozen, wanted = {jail for jail in jails if jail.is_frozen}, set[Jail]()
        if is_short:
            excused = [jail for jail in jails if jail.wants_last_share]
            situation = free // _NOTICEABLE_BYTES, hash(frozenset(jails))
            if situation == self._judged and not excused:
                return
            for jail in excused:
                jail.wants_last_share = False
                self._rations.renew(jail)
            sizes = {jail: size for jail in jails if (size := _written_by(jail))}
            self._judged, wanted = situation, self._rations.exceeded(free, sizes, frozen)
        else:
            self._judged, self._rations = None, Rations()
        for jail in wanted ^ frozen:
            jail.freeze(jail in wanted)


def _written_by(jail: Jail) -> int:
    with contextlib.suppress(FileNotFoundError), os.scandir(jail.folder) as entries:  # It may go at any moment.
        files = (entry.stat(follow_symlinks=False) for entry in entries)
        return sum(file.st_blocks * 512 for file in files if file.st_uid == jail.uid)
    return 0
