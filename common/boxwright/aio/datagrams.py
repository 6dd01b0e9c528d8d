"""A UDP server that treats each peer as a connection."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, cast

Read = Callable[[], Awaitable[bytes]]
Write = Callable[[bytes], Awaitable[None]]

IDLE_SECONDS = 60
_MOST_PEERS = 256
_MOST_WAITING = 64  # datagrams from one peer
_MOST_UNSENT = 1 << 20


class DatagramServer(asyncio.DatagramProtocol):
    """Runs `serve(read, write)` for each peer. `read` gives empty bytes once nothing has passed for IDLE_SECONDS.

    It drops empty datagrams, and those that find no room.
    """

    def __init__(self, serve: Callable[[Read, Write], Coroutine[Any, Any, None]]) -> None:
        self._serve = serve
        self._inboxes: dict[Any, asyncio.Queue[bytes]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(Any, transport)  # The stubs of DatagramTransport lack its write buffer.

    def connection_lost(self, exc: Exception | None) -> None:
        for task in self._tasks:
            task.cancel()

    def datagram_received(self, data: bytes, addr: Any) -> None:
        if data and addr not in self._inboxes and len(self._inboxes) < _MOST_PEERS:
            self._inboxes[addr] = asyncio.Queue(_MOST_WAITING)
            task = asyncio.create_task(self._run(addr))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.remove)
        if data and (inbox := self._inboxes.get(addr)) and not inbox.full():
            inbox.put_nowait(data)

    async def _run(self, peer: Any) -> None:
        inbox, answered = self._inboxes[peer], False

        async def read() -> bytes:
            nonlocal answered
            while True:
                answered = False
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(IDLE_SECONDS):
                        return await inbox.get()
                if not answered:
                    return b""

        async def write(datagram: bytes) -> None:
            nonlocal answered
            answered = True
            if datagram and not self._transport.is_closing() and self._transport.get_write_buffer_size() < _MOST_UNSENT:
                self._transport.sendto(datagram, peer)

        try:
            await self._serve(read, write)
        finally:
            del self._inboxes[peer]
