"""A running VM, as the rest of the node sees it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

from boxwright.node.vmm.base import Vmm, VmmError
from boxwright.node.vmm.jail import Jail
from boxwright.protocol.client import GuestClient, Streams

_DIAL_SECONDS = 30


class Vm:
    def __init__(self, vmm: Vmm | type[Vmm], jail: Jail) -> None:
        self.jail = jail
        self.guest = GuestClient(self.connect)
        self._vmm = vmm
        jail.on_destroy.callback(self.guest.close)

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

    @contextlib.asynccontextmanager
    async def starting(self, seconds: float) -> AsyncIterator[None]:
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
