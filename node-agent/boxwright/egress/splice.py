"""Moves bytes both ways between two TCP sockets, inside the kernel."""

import asyncio
import fcntl
import os
import socket
from functools import partial
from select import EPOLLERR, EPOLLET, EPOLLIN, EPOLLOUT

from boxwright.egress.poller import Poller

_CHUNK = 256 << 10


class Pipe:
    """A worker's only pipe, left empty after each use. With one a connection, slow readers would use up its quota."""

    def __init__(self) -> None:
        self._exit, self._entrance = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        fcntl.fcntl(self._exit, fcntl.F_SETPIPE_SZ, _CHUNK)

    def fill(self, source: socket.socket) -> int:
        return os.splice(source.fileno(), self._entrance, _CHUNK, flags=os.SPLICE_F_NONBLOCK)

    def empty(self, sink: socket.socket, size: int) -> bytes:
        """Returns what the sink did not take. If it has failed, the next attempt to send says so."""
        try:
            size -= os.splice(self._exit, sink.fileno(), size, flags=os.SPLICE_F_NONBLOCK)
        except OSError:
            return os.read(self._exit, size)
        return os.read(self._exit, size) if size else b""


class _Direction:
    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source = source
        self.sink = sink
        self.backlog = memoryview(b"")
        self.ended = False
        self.broken = False

    def advance(self, pipe: Pipe) -> None:
        try:
            if self.backlog:
                self.backlog = self.backlog[self.sink.send(self.backlog) :] or memoryview(b"")
            elif size := pipe.fill(self.source):
                self.backlog = memoryview(pipe.empty(self.sink, size))
            else:
                self.ended = True
                self.sink.shutdown(socket.SHUT_WR)
        except BlockingIOError:
            pass
        except OSError:
            self.ended = self.broken = True


class Splice:
    def __init__(self, poller: Poller, pipe: Pipe, one: socket.socket, other: socket.socket) -> None:
        self._poller = poller
        self._pipe = pipe
        there, back = _Direction(one, other), _Direction(other, one)
        self._sides = ((there, back), (back, there))  # For each socket, what is read from it and written to it.
        self._watched = [-1, -1]
        self._finished: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Returns once both ends have closed their half, and raises if either has failed."""
        try:
            self._watch()
            if not await self._finished:
                raise ConnectionResetError
        finally:
            for reading, _ in self._sides:
                self._poller.forget(reading.source.fileno())

    def _serve(self, reading: _Direction, writing: _Direction, events: int) -> None:
        if self._finished.done():
            return
        if writing.backlog and not writing.ended and events != EPOLLIN:
            writing.advance(self._pipe)
        if reading.ended:
            reading.broken |= bool(events & EPOLLERR)
        elif not reading.backlog and events != EPOLLOUT:
            reading.advance(self._pipe)
        # A peer that has failed may have sent its reason first, so its socket is read to the end.
        if reading.ended and (reading.broken or writing.ended):
            self._finished.set_result(not reading.broken and not writing.broken)
        else:
            self._watch()

    def _watch(self) -> None:
        for side, (reading, writing) in enumerate(self._sides):
            events = 0 if reading.ended or reading.backlog else EPOLLIN
            events |= EPOLLOUT if writing.backlog and not writing.ended else 0
            if events != self._watched[side]:
                self._watched[side] = events
                # With nothing to wait for, a hang-up is to be reported once and not on every turn.
                self._poller.watch(reading.source.fileno(), events or EPOLLET, partial(self._serve, reading, writing))
