"""Joins two file descriptors to one of the gateway's WebSockets, as a ProxyCommand must."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError

import aiohttp

from boxwright.sdk.errors import ConnectionLostError, UnreachableError
from boxwright.sdk.requests import refusal, status_error
from boxwright.sdk.transport.server import CONNECT_SECONDS, Server

_READ_SIZE = 256 << 10


def pipe(server: Server, operation: str, target: str, headers: Mapping[str, str], source: int, sink: int) -> None:
    """Blocks until the gateway ends the stream."""
    try:
        asyncio.run(_pipe(server, operation, target, headers, source, sink))
    except aiohttp.WSServerHandshakeError as error:
        raise status_error(operation, error.status, f"{server} refused the WebSocket: HTTP {error.status}") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise UnreachableError(f"cannot reach {server}: {error}", operation=operation) from error


async def _pipe(
    server: Server, operation: str, target: str, headers: Mapping[str, str], source: int, sink: int
) -> None:
    timeout, proxy = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS), server.proxy and server.proxy.geturl()
    async with (
        aiohttp.ClientSession(timeout=timeout, proxy=proxy or None) as session,
        session.ws_connect(f"{server}{target}", headers=headers, ssl=server.tls or True) as websocket,
    ):
        # A thread, since the source may be a file, or shared with a program that needs it to block.
        threading.Thread(target=_send, args=(source, websocket, asyncio.get_running_loop()), daemon=True).start()
        with contextlib.suppress(BrokenPipeError), open(sink, "wb", closefd=False) as output:
            while (message := await websocket.receive()).type is aiohttp.WSMsgType.BINARY and message.data:
                output.write(message.data)
                output.flush()
        if message.type is aiohttp.WSMsgType.TEXT:
            raise refusal(operation, 400, message.data.encode())
        if message.type is not aiohttp.WSMsgType.BINARY:
            raise ConnectionLostError(f"{server} ended the connection", operation=operation)


def _send(source: int, websocket: aiohttp.ClientWebSocketResponse, loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.suppress(OSError, RuntimeError, CancelledError):  # The other direction reports the end.
        data = None
        while data != b"":
            data = os.read(source, _READ_SIZE)
            asyncio.run_coroutine_threadsafe(websocket.send_bytes(data), loop).result()
