"""Joins two file descriptors to one of the gateway's WebSockets, as a ProxyCommand must."""

import asyncio
import contextlib
import os
import threading
from concurrent.futures import CancelledError

import aiohttp

from boxwright.sdk.errors import ConnectionLostError
from boxwright.sdk.requests import Request, refusal
from boxwright.sdk.settings import Settings
from boxwright.sdk.websocket_session import WebSocketSession

_READ_SIZE = 256 << 10


def pipe(settings: Settings, request: Request, source: int, sink: int) -> None:
    """Blocks until the gateway ends the stream."""
    asyncio.run(_pipe(settings, request, source, sink))


async def _pipe(settings: Settings, request: Request, source: int, sink: int) -> None:
    async with (
        contextlib.aclosing(WebSocketSession(settings)) as session,
        await session.websocket(request) as websocket,
    ):
        # A thread, since the source may be a file, or shared with a program that needs it to block.
        threading.Thread(target=_send, args=(source, websocket, asyncio.get_running_loop()), daemon=True).start()
        with contextlib.suppress(BrokenPipeError), open(sink, "wb", closefd=False) as output:
            while (message := await websocket.receive()).type is aiohttp.WSMsgType.BINARY and message.data:
                output.write(message.data)
                output.flush()
        if message.type is aiohttp.WSMsgType.TEXT:
            raise refusal(request.operation, 400, message.data.encode())
        if message.type is not aiohttp.WSMsgType.BINARY:
            raise ConnectionLostError("the gateway ended the connection", operation=request.operation)


def _send(source: int, websocket: aiohttp.ClientWebSocketResponse, loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.suppress(OSError, RuntimeError, CancelledError):  # The other direction reports the end.
        data = None
        while data != b"":
            data = os.read(source, _READ_SIZE)
            asyncio.run_coroutine_threadsafe(websocket.send_bytes(data), loop).result()
