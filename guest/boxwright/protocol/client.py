"""The host's side of the protocol. It trusts nothing that the guest sends."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from typing import NamedTuple

from boxwright.protocol import frames
from boxwright.protocol.codec import Message, Reply, Request, decode, encode
from boxwright.protocol.errors import GuestError, ProtocolError
from boxwright.protocol.frames import Kind
from boxwright.protocol.messages import Failure

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Content = bytes | AsyncIterable[bytes]

_MAX_IDLE = 8
_END_OF_CONTENT = frames.header(Kind.DATA, 0)


class Chunk(NamedTuple):
    kind: Kind
    data: bytes


class GuestClient:
    """Reuses its connections. It sets no deadlines: how long a request may take is the caller's to say.

    A request that the guest refuses raises GuestError. A broken connection or protocol raises ConnectionError.
    """

    def __init__(self, dial: Callable[[], Awaitable[Streams]]) -> None:
        self._dial = dial
        self._idle: list[Streams] = []

    async def call(self, request: Request[Reply], content: Content = b"") -> Reply:
        streams = reader, writer = await self._take()
        reusable = False
        try:
            if request.has_content:
                answer = await _upload(streams, request, content)
            else:
                writer.write(encode(request))
                answer = await _receive(reader)
            reusable = isinstance(answer, (request.reply_type(), Failure))
            return _as_reply(request, answer)
        finally:
            self._release(streams, reusable)

    async def stream(self, request: Request[Reply]) -> AsyncGenerator[Chunk | Message]:
        """Everything that the guest sends in answer, the reply last. Close the generator if you leave it early."""
        streams = reader, writer = await self._take()
        last, reusable = (request.reply_type(), Failure), False
        try:
            writer.write(encode(request))
            while not isinstance(answer := await _receive(reader), last):
                yield answer
            reusable = True
        finally:
            self._release(streams, reusable)
        yield _as_reply(request, answer)

    def close(self) -> None:
        """Close the idle connections. A later request dials again."""
        while self._idle:
            self._idle.pop()[1].close()

    async def _take(self) -> Streams:
        while self._idle:
            streams = reader, writer = self._idle.pop()
            if not reader.at_eof() and not writer.is_closing():
                return streams
            writer.close()
        return await self._dial()

    def _release(self, streams: Streams, reusable: bool) -> None:
        if reusable and len(self._idle) < _MAX_IDLE:
            self._idle.append(streams)
        else:
            streams[1].transport.abort()


async def _receive(reader: asyncio.StreamReader) -> Chunk | Message:
    try:
        kind, size = frames.parse_header(await reader.readexactly(frames.HEADER_SIZE))
        payload = await reader.readexactly(size)
    except asyncio.IncompleteReadError:
        raise ConnectionResetError("the guest closed the connection") from None
    return decode(payload) if kind is Kind.MESSAGE else Chunk(kind, payload)


async def _upload(streams: Streams, request: Message, content: Content) -> Chunk | Message:
    reader, writer = streams
    if isinstance(content, bytes) and len(content) <= frames.CHUNK_SIZE:
        body = frames.header(Kind.DATA, len(content)) + content if content else b""
        writer.write(encode(request) + body + _END_OF_CONTENT)
        return await _receive(reader)

    # The guest may refuse early, so listen while sending.
    writer.write(encode(request))
    answer = asyncio.ensure_future(_receive(reader))
    sending = asyncio.ensure_future(_send_content(writer, content))
    try:
        await asyncio.wait((answer, sending), return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            await sending
        elif not sending.done():
            writer.transport.abort()
        return await answer
    finally:
        answer.cancel()
        sending.cancel()
        await asyncio.gather(answer, sending, return_exceptions=True)


async def _send_content(writer: asyncio.StreamWriter, content: Content) -> None:
    async def send(data: bytes) -> None:
        view = memoryview(data)
        for start in range(0, len(view), frames.CHUNK_SIZE):
            piece = view[start : start + frames.CHUNK_SIZE]
            writer.writelines((frames.header(Kind.DATA, len(piece)), piece))
            await writer.drain()

    if isinstance(content, bytes):
        await send(content)
    else:
        async for data in content:
            await send(data)
    writer.write(_END_OF_CONTENT)


def _as_reply(request: Request[Reply], answer: Chunk | Message) -> Reply:
    if isinstance(answer, Failure):
        raise GuestError(answer.code[:64], answer.message[:1024])
    if not isinstance(answer, request.reply_type()):
        raise ProtocolError(f"the guest answered {type(request).__name__} with {type(answer).__name__}")
    return answer
