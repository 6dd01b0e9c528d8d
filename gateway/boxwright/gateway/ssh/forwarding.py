"""Port forwarding. Both ways, the far end is inside the box: the gateway dials and listens nowhere for a client."""

import asyncio
import contextlib
from typing import Any

import asyncssh
from asyncssh.stream import SSHTCPStreamSession

from boxwright.api import limits
from boxwright.api.errors import ApiError
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.boxes.ports import carry
from boxwright.gateway.ssh.visit import Visit, words_for
from boxwright.protocol.errors import GuestError
from boxwright.protocol.frames import CHUNK_SIZE
from boxwright.protocol.listeners import Answer, Arrival, Listen, Listening
from boxwright.protocol.port_stream import PortStream

_Channel = tuple[asyncssh.SSHReader[bytes], asyncssh.SSHWriter[bytes]]

_PORTS = range(1 << 16)
_DELIVERY_SECONDS = 60  # For the box to take what a client sent before it closed the channel.


class Forwarding:
    def __init__(self, visit: Visit, connection: asyncssh.SSHServerConnection) -> None:
        self._visit = visit
        self._connection = connection
        self._open = 0

    async def to_box(self, host: str, port: int) -> SSHTCPStreamSession[bytes]:
        """For `ssh -L`, `-D` and `-W`."""
        if self._open >= limits.SSH_FORWARDS_PER_CONNECTION:
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_RESOURCE_SHORTAGE, f"{self._open} forwards are open")
        try:
            stream = await self._visit.open_port(port, None if host in ("localhost", self._visit.box.name) else host)
        except Exception as error:
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, words_for(error)) from None
        opened: asyncio.Future[_Channel] = asyncio.Future()
        self._carry(stream, opened)
        return SSHTCPStreamSession(lambda reader, writer: opened.set_result((reader, writer)))

    async def from_box(self, host: str, port: int) -> asyncssh.SSHListener | bool:
        """For `ssh -R`. Whatever host is asked for, the port is on the box's loopback."""
        listener = _Listener()
        listener.task = self._visit.spawn(self._listen(host, port, listener.port))
        outcomes: list[asyncio.Future[Any]] = [listener.task, listener.port]
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        return listener.port.done() and listener

    async def _listen(self, host: str, port: int, bound: asyncio.Future[int]) -> None:
        guest = await self._visit.guest()
        async with contextlib.aclosing(guest.batches(Listen(port=port), patient=True)) as batches:
            async for batch in batches:
                for item in batch:
                    if isinstance(item, Listening) and not bound.done() and item.port in _PORTS:
                        bound.set_result(port or item.port)
                    elif isinstance(item, Arrival) and bound.done():
                        await self._answer(guest, host, bound.result(), item.number)
                    else:
                        raise guest.fault(f"it sent {type(item).__name__} out of turn")

    async def _answer(self, guest: Guest, host: str, port: int, arrival: int) -> None:
        with contextlib.suppress(ApiError, GuestError):  # That connection fails, and the port stays open.
            stream = await guest.dial(Answer(port=port, arrival=arrival))
            if self._open >= limits.SSH_FORWARDS_PER_CONNECTION:
                stream.close()
            else:
                self._carry(stream, asyncio.ensure_future(self._connection.open_connection(host, port, "127.0.0.1")))

    def _carry(self, stream: PortStream, opening: asyncio.Future[_Channel]) -> None:
        def end(_: object) -> None:
            self._open -= 1
            opening.cancel()
            stream.close()

        self._open += 1
        self._visit.spawn(_join(stream, opening)).add_done_callback(end)


class _Listener(asyncssh.SSHListener):
    task: asyncio.Task[None]

    def __init__(self) -> None:
        super().__init__()
        self.port: asyncio.Future[int] = asyncio.Future()

    def get_port(self) -> int:
        return self.port.result()

    def close(self) -> None:
        self.task.cancel()


async def _join(stream: PortStream, opening: asyncio.Future[_Channel]) -> None:
    reader, writer = await opening

    async def write(data: bytes) -> None:
        if data:
            writer.write(data)
            await writer.drain()
        else:
            writer.write_eof()

    async def close_when_deserted() -> None:
        """A server that ignores the end of its input would otherwise hold the stream for the whole visit."""
        await writer.channel.wait_closed()
        await asyncio.sleep(_DELIVERY_SECONDS)
        stream.close()

    watching = asyncio.create_task(close_when_deserted())
    try:
        await carry(stream, lambda: reader.read(CHUNK_SIZE), write)
    finally:
        watching.cancel()
        writer.close()
