"""Listening on TCP or UDP, with one handler for both."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any

from boxwright.aio.datagrams import DatagramServer, Read, Write

Serve = Callable[[Read, Write], Coroutine[Any, Any, None]]

_READ_SIZE = 1 << 20
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


@contextlib.asynccontextmanager
async def serving(listener: socket.socket, serve: Serve) -> AsyncIterator[None]:
    """Run `serve(read, write)` for each client of a bound socket. Empty bytes are the end of a direction.

    If that raises OSError, or the block ends first, a TCP client gets a reset and so cannot take a part for the whole.
    """
    tasks: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(_serve_stream(serve, reader, writer)))
        task.add_done_callback(tasks.remove)

    async def serve_peer(read: Read, write: Write) -> None:
        with contextlib.suppress(OSError):
            await serve(read, write)

    server: asyncio.Server | asyncio.BaseTransport
    if listener.type == socket.SOCK_DGRAM:
        loop = asyncio.get_running_loop()
        server, _ = await loop.create_datagram_endpoint(lambda: DatagramServer(serve_peer), sock=listener)
    else:
        server = await asyncio.start_server(accept, sock=listener, backlog=socket.SOMAXCONN, limit=_READ_SIZE // 4)
    try:
        yield
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def bind(host: str, port: int, protocol: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.ExitStack() as on_failure:
        kind = (
            (socket.SOCK_DGRAM, socket.IPPROTO_UDP) if protocol == "UDP" else (socket.SOCK_STREAM, socket.IPPROTO_TCP)
        )
        listener = on_failure.enter_context(socket.socket(family, *kind))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol != "UDP")
        listener.bind((host, port))
        on_failure.pop_all()
    return listener


async def _serve_stream(serve: Serve, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        with contextlib.suppress(OSError):
            await serve(partial(reader.read, _READ_SIZE), partial(_write, writer))
            writer.close()
    finally:
        if not writer.is_closing():
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            writer.transport.abort()


async def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    if writer.is_closing():
        raise ConnectionResetError("the client hung up")
    if data:
        writer.write(data)
        await writer.drain()
    else:
        writer.write_eof()
