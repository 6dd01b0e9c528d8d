"""A local listener whose connections lead to a port of a box, each over a WebSocket to the gateway."""

import asyncio
import contextlib
import logging
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Self

import aiohttp

from boxwright.aio.datagrams import Read, Write
from boxwright.aio.serving import bind, serving
from boxwright.api.errors import ErrorResponse
from boxwright.sdk.errors import BoxwrightError, InvalidArgumentError, from_wire
from boxwright.sdk.requests import Request
from boxwright.sdk.settings import Settings
from boxwright.sdk.websocket_session import WebSocketSession

log = logging.getLogger(__name__)

Local = int | tuple[str, int] | str | os.PathLike[str]


class Forward:
    """Serves on a thread of its own until it is closed. `address` is a host and a port, or a Unix socket's path."""

    def __init__(
        self,
        settings: Settings,
        request: Request,
        local: Local,
        protocol: str,
        on_error: Callable[[BoxwrightError], None] | None,
    ) -> None:
        listener = _listen(local, protocol)
        name = listener.getsockname()
        self.address: tuple[str, int] | str = name if isinstance(name, str) else name[:2]
        self._socket_file = os.path.abspath(name) if isinstance(name, str) else None
        self._request = request
        self._on_error = on_error or (lambda error: log.warning("Cannot forward a connection: %s", error))
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(settings, listener)], daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop listening, and cut the open connections."""
        if not self._closing.done():
            self._closing.set_result(None)
            self._thread.join()
            if self._socket_file:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self._socket_file)

    async def _run(self, settings: Settings, listener: socket.socket) -> None:
        async with contextlib.aclosing(WebSocketSession(settings)) as self._session, serving(listener, self._serve):
            await asyncio.wrap_future(self._closing)

    async def _serve(self, read: Read, write: Write) -> None:
        try:
            async with await self._session.websocket(self._request) as far_end:
                tasks = asyncio.create_task(_send(read, far_end)), asyncio.create_task(_receive(far_end, write))
                try:
                    await asyncio.gather(*tasks)
                finally:
                    for task in tasks:
                        task.cancel()
        except BoxwrightError as error:
            self._on_error(error)
            raise ConnectionRefusedError from error


async def _send(read: Read, far_end: aiohttp.ClientWebSocketResponse) -> None:
    while data := await read():
        await far_end.send_bytes(data)
    await far_end.send_bytes(b"")


async def _receive(far_end: aiohttp.ClientWebSocketResponse, write: Write) -> None:
    """It waits for the gateway to hang up, which that does once the box has been given everything."""
    ended = False
    async for message in far_end:
        if message.type is aiohttp.WSMsgType.TEXT:
            raise from_wire(ErrorResponse.model_validate_json(message.data).error)
        if message.type is aiohttp.WSMsgType.BINARY:
            ended = not message.data
            await write(message.data)
    if not ended or far_end.close_code != aiohttp.WSCloseCode.OK:
        raise ConnectionResetError("the connection was cut")


def _listen(local: Local, protocol: str) -> socket.socket:
    with contextlib.ExitStack() as on_failure:
        try:
            if isinstance(local, int | tuple):
                host, port = ("127.0.0.1", local) if isinstance(local, int) else local
                listener = on_failure.enter_context(bind(host, port, protocol))
            elif protocol == "UDP":
                raise OSError("a Unix socket can forward only TCP")
            else:
                listener = on_failure.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(os.fspath(local))
                os.chmod(local, 0o600)  # Before it listens, since whoever connects acts with our credential.
            if protocol != "UDP":
                listener.listen(socket.SOMAXCONN)
        except (OSError, OverflowError) as error:
            raise InvalidArgumentError(f"cannot listen on {local}: {error}", operation="forward") from None
        on_failure.pop_all()
    return listener
