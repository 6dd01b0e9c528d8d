"""HTTP/1.1 connections to a server in a box, which may be hostile."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import h11

from boxwright.protocol.port_stream import PortStream

_MOST_IDLE = 32
_IDLE_SECONDS = 4  # Most servers hang up after five, and one with a single thread serves no one else meanwhile.
_PARTING_SECONDS = 2
_LONGEST_HEAD = 64 << 10


class Upstream:
    def __init__(self, stream: PortStream) -> None:
        self.stream = stream
        self.http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_LONGEST_HEAD)
        self.reused = False

    async def send(self, *events: h11.Event) -> None:
        await self.stream.write(b"".join(self.http.send(event) or b"" for event in events))

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.read())
        return event


class Upstreams:
    """Keeps connections alive between requests."""

    def __init__(self, dial: Callable[[], Awaitable[PortStream]]) -> None:
        self._dial = dial
        self._idle: dict[Upstream, asyncio.TimerHandle] = {}
        self._parting: set[asyncio.Task[None]] = set()

    async def take(self, *, fresh: bool = False) -> Upstream:
        while self._idle and not fresh:
            upstream, timer = self._idle.popitem()
            timer.cancel()
            if upstream.stream.quiet:
                return upstream
            self._part(upstream)
        return Upstream(await self._dial())

    def give_back(self, upstream: Upstream) -> None:
        http = upstream.http
        if http.our_state is http.their_state is h11.DONE and not any(http.trailing_data):
            http.start_next_cycle()
            upstream.reused = True
            if len(self._idle) < _MOST_IDLE:
                self._idle[upstream] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._part, upstream)
            else:
                self._part(upstream)
        elif http.their_state in (h11.MUST_CLOSE, h11.CLOSED):
            self._part(upstream)
        else:
            upstream.stream.close()

    def _part(self, upstream: Upstream) -> None:
        self._idle.pop(upstream, None)
        self._parting.add(task := asyncio.create_task(_close_gently(upstream.stream)))
        task.add_done_callback(self._parting.remove)


async def _close_gently(stream: PortStream) -> None:
    """That saves the next request a new connection through the node, and a new thread in the guest."""
    with contextlib.closing(stream), contextlib.suppress(OSError):
        async with asyncio.timeout(_PARTING_SECONDS):
            stream.write_eof()
            if not await stream.read():
                await stream.finish()
