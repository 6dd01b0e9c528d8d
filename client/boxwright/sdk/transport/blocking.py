"""HTTP on the caller's own thread. http.client takes a fifth of httpx's time for a request."""

import base64
import http.client
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Lock
from time import sleep
from typing import Any, ParamSpec, TypeVar
from urllib.parse import unquote

from boxwright.sdk.transport.server import (
    CONNECT_SECONDS,
    IDLE_CONNECTIONS,
    NotSentError,
    Server,
    TransportError,
    keep_alive,
)

__all__ = ["Connections", "Lock", "Response", "alongside", "consume", "offload", "produce", "repeating", "sleep"]

P = ParamSpec("P")
T = TypeVar("T")
_READ_SIZE = 1 << 20
_SMALL_BODY = 64 << 10
_BROKEN = (OSError, http.client.HTTPException)


class _Connection(http.client.HTTPConnection):
    def __init__(self, server: Server) -> None:
        host, port = server.url.hostname or "", server.url.port or (443 if server.tls else 80)
        self.used = False
        self._rider = b""
        if proxy := server.proxy:
            super().__init__(proxy.hostname or "", proxy.port or 80, CONNECT_SECONDS)
            login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
            self.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else None)
        else:
            super().__init__(host, port, CONNECT_SECONDS)
        try:
            self.connect()
            if server.tls:
                self.sock = server.tls.wrap_socket(self.sock, server_hostname=server.tls_name or host)
            keep_alive(self.sock)
        except _BROKEN as error:
            self.close()
            raise NotSentError(str(error)) from error

    def send(self, data: Any) -> None:
        rider, self._rider = self._rider, b""
        try:
            super().send(data + rider if rider else data)
        except OSError as error:
            raise TransportError(str(error)) from error

    def send_body(self, body: bytes | Iterable[bytes], encrypted: bool) -> bool:
        """Whether all of it went out. A server that refuses an upload need not be sent the rest."""
        if not isinstance(body, bytes):
            self.putheader("Transfer-Encoding", "chunked")
            self.endheaders()
            for chunk in filter(None, body):
                # On a new TLS connection, what is waiting may be only a session ticket.
                if (self.used or not encrypted) and self.has_input():
                    return False
                self.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.send(b"0\r\n\r\n")
            return True
        self.putheader("Content-Length", str(len(body)))
        if len(body) > _SMALL_BODY:
            self.endheaders(body)
        else:
            self._rider = body  # In one packet with the headers, the server wakes once.
            self.endheaders()
        return True

    def has_input(self) -> bool:
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)
        return bool(poll.poll(0))


class Response:
    def __init__(self, raw: http.client.HTTPResponse, wire: socket.socket, release: Callable[[bool], None]) -> None:
        self.status = raw.status
        self.header: Callable[[str], str | None] = raw.headers.get
        self._raw = raw
        self._wire = wire
        self._release: Callable[[bool], None] | None = release
        self._complete = False

    def read(self, timeout: float | None = None) -> bytes:
        """What has arrived, or nothing at the end."""
        try:
            if not self._raw.isclosed():
                _set_timeout(self._wire, timeout)
            data = self._raw.read1(_READ_SIZE)
        except (*_BROKEN, ValueError) as error:
            raise TransportError(str(error)) from error
        if not data and self._raw.length:
            raise TransportError("the answer was cut short")
        self._complete = not data
        return data

    def close(self) -> None:
        release, self._release = self._release, None
        if release:
            self._raw.close()
            release(self._complete and not self._raw.will_close)


class Connections:
    """Kept-alive connections to one server, for any number of threads."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._idle: deque[_Connection] = deque()

    def request(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        body: bytes | Iterable[bytes],
        timeout: float | None = None,
    ) -> Response:
        connection = self._take()
        try:
            _set_timeout(connection.sock, timeout)
            connection.putrequest(method, self.server.url.path + target, skip_host=True, skip_accept_encoding=True)
            connection.putheader("Host", self.server.url.netloc)
            for name, value in headers.items():
                connection.putheader(name, value)
            wire, sent = connection.sock, False
            with suppress(TransportError):  # If the server hung up, its answer says why.
                sent = connection.send_body(body, bool(self.server.tls))
            try:
                raw = connection.getresponse()
            except _BROKEN as error:
                raise TransportError(str(error)) from error
        except BaseException:
            connection.close()
            raise
        return Response(raw, wire, lambda reusable: self._put_back(connection, reusable and sent))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> _Connection:
        with suppress(IndexError):
            while (connection := self._idle.pop()).has_input():  # The server has closed it.
                connection.close()
            return connection
        return _Connection(self.server)

    def _put_back(self, connection: _Connection, reusable: bool) -> None:
        if reusable and len(self._idle) < IDLE_CONNECTIONS:
            connection.used = True
            self._idle.append(connection)
        else:
            connection.close()


def _set_timeout(wire: socket.socket, seconds: float | None) -> None:
    if wire.gettimeout() != seconds:  # Setting it is a system call.
        wire.settimeout(seconds)


def offload(function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    return function(*arguments, **keywords)


def produce(chunks: Iterator[bytes]) -> Iterator[bytes]:
    return chunks


def consume(function: Callable[[Iterator[bytes]], T], chunks: Iterator[bytes]) -> T:
    return function(chunks)


@contextmanager
def alongside(function: Callable[[], None]) -> Iterator[None]:
    """Run `function` during the block, and wait for it unless the block fails."""
    pool = ThreadPoolExecutor(1)
    outcome = pool.submit(function)
    pool.shutdown(wait=False)
    yield
    outcome.result()


@contextmanager
def repeating(function: Callable[[], None], seconds: float) -> Iterator[None]:
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            function()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        over.set()
