"""The host's end of a connection to a port of the workload. It trusts nothing that the guest sends."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from boxwright.protocol import frames
from boxwright.protocol.codec import Message, encode
from boxwright.protocol.errors import GuestError, ProtocolError
from boxwright.protocol.frames import Kind
from boxwright.protocol.messages import Done, Failure
from boxwright.protocol.parser import Chunk
from boxwright.protocol.ports import Connected, Dial, EndOfData
from boxwright.protocol.wire import Wire

_END = encode(EndOfData())


class PortStream:
    """One task may read while another writes. Both raise ConnectionError once the stream is broken or closed.

    Always close it. If both sides had ended, its connection to the guest then serves another request.
    """

    def __init__(
        self, wire: Wire, receive: Callable[[], Awaitable[list[Chunk | Message]]], release: Callable[[bool], None]
    ) -> None:
        self.closed = asyncio.Event()
        self.on_close = ExitStack()
        self._wire = wire
        self._receive = receive
        self._release = release
        self._arrived: list[memoryview] = []
        self._connected = self._sent_end = self._got_end = self._reset = self._done = False

    @property
    def quiet(self) -> bool:
        """Whether it is open both ways, with nothing unread."""
        return self._wire.reusable and not (self._arrived or self._sent_end or self._got_end or self.closed.is_set())

    async def connect(self, request: Dial) -> None:
        self._wire.write(encode(request))
        while not self._connected:
            await self._take_in()

    async def read(self) -> bytes:
        """Whatever has arrived, which is about a megabyte at most. It is empty at the end."""
        while not self._arrived and not self._got_end:
            self._require_open()
            await self._take_in()
        data, self._arrived = b"".join(self._arrived), []
        if self.closed.is_set() or not data:
            self._require_open()
        return data

    async def write(self, data: bytes | memoryview) -> None:
        """Waits while the workload is behind."""
        view = memoryview(data)
        for start in range(0, len(view), frames.CHUNK_SIZE):
            self._require_open()
            piece = view[start : start + frames.CHUNK_SIZE]
            self._wire.write(frames.header(Kind.DATA, len(piece)), piece)
            await self._wire.drain()

    def write_eof(self) -> None:
        if not self._sent_end:
            self._require_open()
            self._sent_end = True
            self._wire.write(_END)

    async def finish(self) -> None:
        """Once both sides have ended: wait until the workload has been given all that was written."""
        while not self._done:
            self._require_open()
            await self._take_in()

    def close(self) -> None:
        """What the workload has not been given yet is lost."""
        if not self.closed.is_set():
            self.closed.set()
            self._release(self._done)
            self.on_close.close()

    def _require_open(self) -> None:
        if self.closed.is_set() or self._reset:
            raise ConnectionResetError(f"the connection was {'reset in the box' if self._reset else 'cut'}")

    async def _take_in(self) -> None:
        for item in await self._receive():
            match item:
                case Chunk() if self._connected and not self._got_end:
                    self._arrived.append(item.data)
                case Connected() if not self._connected:
                    self._connected = True
                case EndOfData() if self._connected and not self._done:
                    self._got_end, self._reset = True, item.reset
                case Done() if self._got_end and self._sent_end and not self._done:
                    self._done = True
                case Failure() if not self._connected:
                    self._done = True
                    raise GuestError(item.code[:64], item.message[:1024])
                case _:
                    raise ProtocolError(f"the guest sent {type(item).__name__} out of turn")
