"""HTTP on the event loop, and the local disk off it."""

import asyncio
import socket
from asyncio import Lock, sleep
from asyncio import to_thread as offload
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from boxwright.sdk.transport.server import CONNECT_SECONDS, NotSentError, Server, TransportError, keep_alive

__all__ = ["Connections", "Lock", "Response", "alongside", "consume", "offload", "produce", "repeating", "sleep"]

T = TypeVar("T")
_READ_SIZE = 1 << 20
_BROKEN = (OSError, aiohttp.ClientError)


class Response:
    def __init__(self, raw: aiohttp.ClientResponse) -> None:
        self.status = raw.status
        self.header: Callable[[str], str | None] = raw.headers.get
        self._raw = raw

    async def read(self, timeout: float | None = None) -> bytes:
        """What has arrived, or nothing at the end."""
        try:
            async with asyncio.timeout(timeout):
                return await self._raw.content.readany()
        except _BROKEN as error:
            raise TransportError(str(error) or "timed out") from error

    def close(self) -> None:
        self._raw.close()  # One that was read to its end has given its connection back already.


class Connections:
    """Kept-alive connections to one server, for any number of tasks."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._base = str(server)
        self._session = aiohttp.ClientSession(
            # With a limit, streams that wait could keep out the very call that ends them.
            connector=aiohttp.TCPConnector(
                limit=0,
                ssl=server.tls or True,
                keepalive_timeout=60,
                socket_factory=lambda address: keep_alive(socket.socket(*address[:3])),
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
            proxy=server.proxy.geturl() if server.proxy else None,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding"],
            read_bufsize=_READ_SIZE,
        )
        # aiohttp would send a PUT again by itself, with only the rest of a streamed body.
        self._session._retry_connection = False

    async def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes],
        timeout: float | None = None,
    ) -> Response:
        source_errors: list[Exception] = []
        if isinstance(body, bytes) and len(body) > _READ_SIZE:
            body = _slices(body)
        data = (body or None) if isinstance(body, bytes) else _noting_errors(body, source_errors)
        url = URL(self._base + target, encoded=True)
        try:
            async with asyncio.timeout(timeout):
                raw = await self._session.request(method, url, headers=headers, data=data, allow_redirects=False)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotSentError(str(error)) from error.__cause__
        except _BROKEN as error:
            if source_errors:
                raise source_errors[0] from None
            raise TransportError(str(error) or "timed out") from error
        return Response(raw)

    async def websocket(self, target: str, headers: Mapping[str, str]) -> aiohttp.ClientWebSocketResponse:
        return await self._session.ws_connect(URL(self._base + target, encoded=True), headers=headers)

    async def aclose(self) -> None:
        await self._session.close()


async def _slices(data: bytes) -> AsyncIterator[bytes]:
    """Written at once, all of it would be copied into the socket's buffer."""
    for start in range(0, len(data), _READ_SIZE):
        yield data[start : start + _READ_SIZE]


async def _noting_errors(chunks: AsyncIterable[bytes], errors: list[Exception]) -> AsyncIterator[bytes]:
    """aiohttp reports a body that cannot be read as a broken connection."""
    try:
        async for chunk in chunks:
            yield chunk
    except Exception as error:
        errors.append(error)
        raise


async def produce(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Chunks whose making blocks."""
    while (chunk := await offload(lambda: next(chunks, None))) is not None:
        yield chunk


async def consume(function: Callable[[Iterator[bytes]], T], chunks: AsyncIterator[bytes]) -> T:
    """Hand chunks to a function that blocks. After a cancellation, its next read fails."""
    loop, wanted = asyncio.get_running_loop(), True

    async def fetch() -> bytes | None:
        if not wanted:
            raise asyncio.CancelledError
        return await anext(chunks, None)

    try:
        return await offload(function, iter(lambda: asyncio.run_coroutine_threadsafe(fetch(), loop).result(), None))
    finally:
        wanted = False


@asynccontextmanager
async def alongside(function: Callable[[], Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Run `function` during the block, and wait for it unless the block fails."""
    task = asyncio.create_task(function())
    try:
        yield
        await task
    finally:
        task.cancel()


@asynccontextmanager
async def repeating(function: Callable[[], Coroutine[Any, Any, None]], seconds: float) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            await sleep(seconds)
            await function()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
