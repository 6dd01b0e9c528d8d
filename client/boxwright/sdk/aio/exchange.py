"""Sends and reads HTTP, and is the one place where the transport's failures become the SDK's errors."""

import ssl
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from typing import Self

from boxwright.sdk.errors import ConfigurationError, ConnectionLostError, UnreachableError
from boxwright.sdk.transport.asynchronous import Connections, Response
from boxwright.sdk.transport.server import NotSentError, TransportError


class AsyncAnswer:
    def __init__(self, response: Response, operation: str) -> None:
        self.status = response.status
        self.header = response.header
        self._response = response
        self._operation = operation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()

    async def read(self, timeout: float | None = None) -> bytes:
        """What has arrived, or nothing at the end."""
        try:
            return await self._response.read(timeout)
        except TransportError as error:
            raise ConnectionLostError(f"the answer broke off: {error}", operation=self._operation) from error

    async def read_all(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks()])

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        while chunk := await self.read():
            yield chunk


async def exchange(
    connections: Connections,
    operation: str,
    method: str,
    target: str,
    headers: Mapping[str, str],
    body: bytes | AsyncIterable[bytes],
    timeout: float | None = None,
) -> AsyncAnswer:
    try:
        return AsyncAnswer(await connections.request(method, target, headers, body, timeout), operation)
    except NotSentError as error:
        message = f"cannot reach {connections.server}: {error}"
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            raise ConfigurationError(message, suggestion="Check the address, and name the server's CA.") from error
        raise UnreachableError(message, operation=operation) from error
    except TransportError as error:
        raise ConnectionLostError(f"no answer from {connections.server}: {error}", operation=operation) from error
