"""The host's side of the protocol. It trusts nothing that the guest sends."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import aclosing

from boxwright.protocol import frames
from boxwright.protocol.codec import Message, Reply, Request, encode
from boxwright.protocol.errors import GuestError, ProtocolError
from boxwright.protocol.frames import Kind
from boxwright.protocol.messages import Failure
from boxwright.protocol.parser import Chunk, Parser

__all__ = ["Batch", "Chunk", "Content", "GuestClient", "Streams"]

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Content = bytes | AsyncIterable[bytes]
Batch = list[Chunk | Message]

_MAX_IDLE = 8
_END_OF_CONTENT = frames.header(Kind.DATA, 0)
_READ_SIZE = 256 << 10
_FREE_COST = 0.001
_REST_FACTOR = 4


class GuestClient:
    """Reuses its connections. It sets no deadlines: how long a request may take is the caller's to say.

    A request that the guest refuses raises GuestError. A broken connection or protocol raises ConnectionError.
    """

    def __init__(self, dial: Callable[[], Awaitable[Streams]]) -> None:
        self._dial = dial
        self._idle: list[Streams] = []
        self._busy: set[Streams] = set()
        self._resting = asyncio.Lock()

    async def call(self, request: Request[Reply], content: Content = b"") -> Reply:
        head = encode(request)
        streams = reader, writer = await self._take()
        parser, reusable = Parser(), False
        try:
            if not request.has_content:
                writer.write(head)
                batch = await self._receive(reader, parser)
            elif isinstance(content, bytes) and len(content) <= frames.CHUNK_SIZE:
                body = frames.header(Kind.DATA, len(content)) + content if content else b""
                writer.write(head + body + _END_OF_CONTENT)
                batch = await self._receive(reader, parser)
            else:
                writer.write(head)
                batch = await _upload(writer, content, self._receive(reader, parser))
            answer = batch[0]
            reusable = len(batch) == 1 and parser.between_frames and isinstance(answer, (request.reply_type(), Failure))
            return _as_reply(request, answer)
        finally:
            self._release(streams, reusable)

    async def batches(self, request: Request[Reply], patience: float | None = None) -> AsyncGenerator[Batch]:
        """Everything that the guest sends in answer, the reply last, in lists of what arrived together.

        An empty list comes each time that `patience` seconds pass in vain. Close the generator if you leave it early.
        """
        head, last = encode(request), (request.reply_type(), Failure)
        streams = reader, writer = await self._take()
        parser, reusable = Parser(), False
        try:
            writer.write(head)
            while True:
                batch = await self._receive(reader, parser, patience)
                if any(isinstance(item, last) for item in batch[:-1]):
                    raise ProtocolError("the guest went on after its reply")
                if batch and isinstance(batch[-1], last):
                    break
                yield batch
            reusable = parser.between_frames
        finally:
            self._release(streams, reusable)
        if isinstance(batch[-1], Failure) and len(batch) > 1:
            yield batch[:-1]
        _as_reply(request, batch[-1])
        yield batch

    async def stream(self, request: Request[Reply]) -> AsyncGenerator[Chunk | Message]:
        """As `batches`, but one by one."""
        async with aclosing(self.batches(request)) as batches:
            async for batch in batches:
                for item in batch:
                    yield item

    def close(self) -> None:
        """Close the idle connections. A later request dials again."""
        while self._idle:
            self._idle.pop()[1].close()

    def abort(self) -> None:
        """Also break off the requests that are under way."""
        self.close()
        for _, writer in self._busy:
            writer.transport.abort()

    async def _take(self) -> Streams:
        while self._idle:
            streams = reader, writer = self._idle.pop()
            if not reader.at_eof() and not writer.is_closing():
                break
            writer.close()
        else:
            streams = await self._dial()
        self._busy.add(streams)
        return streams

    def _release(self, streams: Streams, reusable: bool) -> None:
        self._busy.remove(streams)
        if reusable and len(self._idle) < _MAX_IDLE:
            self._idle.append(streams)
        else:
            streams[1].transport.abort()

    async def _receive(self, reader: asyncio.StreamReader, parser: Parser, patience: float | None = None) -> Batch:
        deadline = None if patience is None else asyncio.get_running_loop().time() + patience
        while True:
            try:
                async with asyncio.timeout_at(deadline) as waiting:
                    data = await reader.read(_READ_SIZE)
            except TimeoutError:
                if waiting.expired():
                    return []
                raise
            if not data:
                raise ConnectionResetError("the guest closed the connection")
            batch = parser.feed(data)
            # However it floods, over however many connections, one guest gets a small share of this process's time.
            if parser.cost > _FREE_COST:
                async with self._resting:
                    await asyncio.sleep(parser.cost * _REST_FACTOR)
            if batch:
                return batch


async def _upload(writer: asyncio.StreamWriter, content: Content, receiving: Awaitable[Batch]) -> Batch:
    # The guest may refuse early, so listen while sending.
    answer = asyncio.ensure_future(receiving)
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
            await writer.drain()  # First, since it also tells of a lost connection.
            writer.writelines((frames.header(Kind.DATA, len(piece)), piece))

    if isinstance(content, bytes):
        await send(content)
    else:
        async for data in content:
            await send(data)
    await writer.drain()
    writer.write(_END_OF_CONTENT)


def _as_reply(request: Request[Reply], answer: Chunk | Message) -> Reply:
    if isinstance(answer, Failure):
        raise GuestError(answer.code[:64], answer.message[:1024])
    if not isinstance(answer, request.reply_type()):
        raise ProtocolError(f"the guest answered {type(request).__name__} with {type(answer).__name__}")
    return answer
