"""One box's descriptors, which the event loop sees as a single one.

Each turn of the loop serves a few of them. A box with a thousand busy connections thus gets no more of the worker than
its neighbour with a handful.
"""

import asyncio
import select
import socket
from collections.abc import Callable
from functools import partial

_EVENTS_A_TURN = 4


class Poller:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[int], None]] = {}
        self._loop.add_reader(self._epoll.fileno(), self._take_turn)

    def watch(self, descriptor: int, events: int, callback: Callable[[int], None]) -> None:
        (self._epoll.modify if descriptor in self._callbacks else self._epoll.register)(descriptor, events)
        self._callbacks[descriptor] = callback

    def forget(self, descriptor: int) -> None:
        if self._callbacks.pop(descriptor, None):
            self._epoll.unregister(descriptor)

    async def first_ready(self, events: int, *sockets: socket.socket) -> socket.socket:
        first: asyncio.Future[socket.socket] = self._loop.create_future()

        def settle(ready: socket.socket, _events: int) -> None:
            if not first.done():
                first.set_result(ready)

        try:
            for each in sockets:
                self.watch(each.fileno(), events, partial(settle, each))
            return await first
        finally:
            for each in sockets:
                self.forget(each.fileno())

    def close(self) -> None:
        self._loop.remove_reader(self._epoll.fileno())
        self._callbacks.clear()
        self._epoll.close()

    def _take_turn(self) -> None:
        for descriptor, events in self._epoll.poll(0, _EVENTS_A_TURN):
            if callback := self._callbacks.get(descriptor):
                callback(events)
