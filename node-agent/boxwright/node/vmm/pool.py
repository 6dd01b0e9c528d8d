"""Jails whose VMM has started already, since that is a large part of what a new box would wait for."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from typing import NoReturn

from boxwright.node.disks import require_room
from boxwright.node.vmm.base import Vmm, VmmError
from boxwright.node.vmm.jail import Jail, Jails

_QUIET_SECONDS = 1.0

logger = logging.getLogger(__name__)


class JailPool:
    def __init__(self, vmm: Vmm, jails: Jails, size: int) -> None:
        self._vmm = vmm
        self._jails = jails
        self._size = size
        self._idle: list[Jail] = []
        self._taken = asyncio.Event()
        self._starts = 0

    def is_busy(self) -> bool:
        return self._starts > 0

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Put off refilling, which would compete with a box that is starting."""
        self._starts += 1
        try:
            yield
        finally:
            self._starts -= 1
            self._taken.set()

    async def take(self) -> Jail:
        require_room(self._jails.folder, 0)  # What is left is for the VMs that run.
        self._taken.set()
        while self._idle:
            jail = self._idle.pop()
            if not jail.ended.is_set():
                return jail
            await jail.destroy()
        return await self._make()

    async def keep_filled(self) -> NoReturn:
        try:
            while True:
                if len(self._idle) >= self._size:
                    await self._taken.wait()
                while self._taken.is_set() or self._starts:
                    self._taken.clear()
                    await asyncio.sleep(_QUIET_SECONDS)
                await self._refill()
        finally:
            await asyncio.gather(*(jail.destroy() for jail in self._idle))

    async def _refill(self) -> None:
        try:
            if len(self._idle) < self._size:
                self._idle.append(await self._make())
        except Exception as error:
            is_known = isinstance(error, OSError | VmmError)  # Such as a full disk.
            logger.warning("Could not start an idle VMM: %s", error, exc_info=not is_known)
            await self._taken.wait()

    async def _make(self) -> Jail:
        jail = self._jails.create()
        try:
            await self._vmm.warm_up(jail)
        except BaseException:
            await jail.destroy()
            raise
        return jail
