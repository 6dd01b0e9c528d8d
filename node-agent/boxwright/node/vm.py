"""A running VM, as the rest of the node sees it."""

import asyncio
import contextlib
import secrets
import socket
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from boxwright.aio.waiting import in_thread
from boxwright.node.vmm import memory
from boxwright.node.vmm.base import IMAGE, SYSTEM, Vmm, VmmError
from boxwright.node.vmm.baseline import Baseline
from boxwright.node.vmm.jail import Jail
from boxwright.protocol.client import GuestClient, Streams
from boxwright.protocol.messages import Prepare
from boxwright.protocol.saving import Freeze, Thaw

_DIAL_SECONDS = 30
_ANSWER_SECONDS = 30
_FLUSH_SECONDS = 300
_THAW_ATTEMPTS = 3


class Vm:
    def __init__(self, vmm: Vmm, jail: Jail) -> None:
        self.jail = jail
        self.guest = GuestClient(self.connect)
        self._vmm = vmm
        self._baseline = Baseline()
        jail.hang_up = self.guest.abort

    @property
    def alive(self) -> bool:
        return self.jail.pidfd is not None

    async def dial(self) -> socket.socket:
        """Tries until the guest agent answers, since it may be booting, or a restore may reset the first try."""
        delay = 0.005
        async with asyncio.timeout(_DIAL_SECONDS):
            while self.alive:
                with contextlib.suppress(OSError):
                    return await self._vmm.dial(self.jail)
                await asyncio.sleep(delay)
                delay = min(delay * 2, 0.1)
        raise ConnectionResetError("the VM has ended")

    async def connect(self) -> Streams:
        return await asyncio.open_connection(sock=await self.dial(), limit=1 << 20)

    async def hold(self, *, flush: bool) -> None:
        """Stop it where it can be saved. However this ends, `release` must follow."""
        async with asyncio.timeout(_FLUSH_SECONDS if flush else _ANSWER_SECONDS):
            await self.guest.call(Freeze(flush=flush))
            await self._vmm.pause(self.jail)

    async def capture(self, memory_size: int, folder: Path, *, whole: bool = False) -> memory.Captured:
        """Put all of a held VM but its disk into `folder`. `whole` is slower, and lets copies share every page."""
        captured = await in_thread(memory.capture, self.jail, memory_size, folder, self._baseline, whole=whole)
        async with asyncio.timeout(_FLUSH_SECONDS):
            await self._vmm.save(self.jail, folder, captured.written if captured.is_patch else [])
        for name in (IMAGE, SYSTEM):  # The guest has these mapped, so no other build of them would do.
            self.jail.take(name, folder)
        return captured

    async def release(self, *, restored: bool = False, identity: Callable[[], Prepare] | None = None) -> None:
        """Let it run, whether it is held, newly restored or running already."""
        async with asyncio.timeout(_ANSWER_SECONDS):
            await self._vmm.resume(self.jail)
            for attempts_left in reversed(range(_THAW_ATTEMPTS)):
                entropy, prepare = secrets.token_hex(32), identity() if identity else None
                try:
                    await self.guest.call(Thaw(entropy=entropy, time=time.time(), restored=restored, identity=prepare))
                    return
                except ConnectionError:  # The reset of a connection that was saved can hit a new one.
                    if not attempts_left:
                        raise

    @contextlib.asynccontextmanager
    async def starting(self, seconds: float | None) -> AsyncIterator[None]:
        """Bounds the steps of a start, and destroys the VM if they fail."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except BaseException as error:
            last_words = self.jail.last_words()
            await self.jail.destroy()
            if isinstance(error, TimeoutError):
                raise VmmError("the guest did not answer in time") from None
            if isinstance(error, ConnectionError):
                raise VmmError(f"the VM ended while starting: {last_words or error}") from None
            raise
