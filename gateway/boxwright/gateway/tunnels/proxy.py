"""Passes one HTTP request or WebSocket to a box, streaming both ways."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

import h11
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.boxes.ports import carry
from boxwright.gateway.tunnels.upstream import Upstream, Upstreams

Headers = list[tuple[str, str]]  # Names are in lower case.

_HOP_BY_HOP = frozenset(
    {"connection", "expect", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"}
    | {"transfer-encoding"}
)
_INTERIM = frozenset(range(100, 200)) - {101}
_MOST_INTERIM_ANSWERS = 16
_READ_SIZE = 256 << 10


async def proxy(
    request: web.Request, upstreams: Upstreams, target: str, headers: Headers, screen: Callable[[Headers], Headers]
) -> web.StreamResponse:
    """`screen` has the last word on the answer's headers."""
    head, fresh = _head(request, target, headers), False
    while True:
        upstream = await upstreams.take(fresh=fresh)
        exchange = _Exchange(request, upstream, screen)
        try:
            return await exchange.run(head)
        except (OSError, h11.ProtocolError, ValueError) as error:
            if exchange.response.prepared:
                return exchange.response
            # The server may have hung up on the idle connection just then.
            if not (upstream.reused and request.method in (hdrs.METH_GET, hdrs.METH_HEAD) and not request.body_exists):
                raise ApiError(Reason.PORT_CLOSED, f"the box gave no valid HTTP answer: {error!s:.200}") from None
            fresh = True
        finally:
            exchange.end()
            upstreams.give_back(upstream)


class _Exchange:
    def __init__(self, request: web.Request, upstream: Upstream, screen: Callable[[Headers], Headers]) -> None:
        self.response = web.StreamResponse()
        self._request = request
        self._upstream = upstream
        self._screen = screen
        self._uploading: asyncio.Task[None] | None = None
        self._complete = False

    async def run(self, head: h11.Request) -> web.StreamResponse:
        if self._request.body_exists:
            await self._upstream.send(head)
            self._uploading = asyncio.create_task(self._upload())
        else:
            await self._upstream.send(head, h11.EndOfMessage())
        answer = await self._answer()
        headers = self._screen(_end_to_end((name.decode(), _text(value)) for name, value in answer.headers))
        if any(name == b"transfer-encoding" for name, _ in answer.headers):
            headers = [header for header in headers if header[0] != "content-length"]
        if answer.status_code == 101:
            return await self._join([*headers, ("connection", "Upgrade"), ("upgrade", "websocket")])
        return await self._download(answer.status_code, headers)

    def end(self) -> None:
        if self._uploading:
            self._uploading.cancel()
        # An answer that was cut short must not pass for a whole one.
        if self.response.prepared and not self._complete and self._request.transport:
            self._request.transport.abort()

    async def _upload(self) -> None:
        with contextlib.suppress(OSError):  # A server may answer without reading it all.
            try:
                while piece := await self._request.content.readany():
                    await self._upstream.send(h11.Data(piece))
                await self._upstream.send(h11.EndOfMessage())
            except (web.RequestPayloadError, HttpProcessingError, h11.ProtocolError):
                self._upstream.stream.close()

    async def _answer(self) -> h11.Response | h11.InformationalResponse:
        for _ in range(_MOST_INTERIM_ANSWERS):
            event = await self._upstream.receive()
            if isinstance(event, h11.Response | h11.InformationalResponse) and event.status_code not in _INTERIM:
                return event
        raise ConnectionError("it sends only interim answers")

    async def _download(self, status: int, headers: Headers) -> web.StreamResponse:
        pieces = []
        while isinstance(event := self._upstream.http.next_event(), h11.Data):
            pieces.append(event.data)
        if isinstance(event, h11.EndOfMessage) and pieces:  # It is all here, and then takes one write.
            return web.Response(status=status, headers=headers, body=b"".join(pieces))
        self.response = web.StreamResponse(status=status, headers=headers)
        await self.response.prepare(self._request)
        await self.response.write(b"".join(pieces))
        if event is h11.NEED_DATA:
            while isinstance(more := await self._upstream.receive(), h11.Data):
                await self.response.write(more.data)
        self._complete = True
        return self.response

    async def _join(self, headers: Headers) -> web.StreamResponse:
        request = self._request
        self.response = web.StreamResponse(status=101, headers=headers)
        self.response.force_close()
        await self.response.prepare(request)
        if not (transport := request.transport):
            raise ConnectionResetError("the client hung up")
        incoming = _RawBytes(transport)
        request.protocol.set_parser(cast(Any, incoming))

        async def write(data: bytes) -> None:
            if transport.is_closing():
                raise ConnectionResetError("the client hung up")
            if data:
                transport.write(data)
                await request.writer.drain()
            else:
                self._complete = True
                transport.close()

        if early := self._upstream.http.trailing_data[0]:
            await write(early)
        await carry(self._upstream.stream, partial(incoming.reader.read, _READ_SIZE), write)
        return self.response


class _RawBytes:
    """Stands in for aiohttp's WebSocket parser, so that frames and extensions pass untouched."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.reader = asyncio.StreamReader(_READ_SIZE)
        self.reader.set_transport(transport)
        self.feed_eof = self.reader.feed_eof

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.reader.feed_data(data)
        return False, b""


def _head(request: web.Request, target: str, headers: Headers) -> h11.Request:
    headers = _end_to_end(headers)
    if request.body_exists and request.content_length is None:
        headers.append(("transfer-encoding", "chunked"))
    if request.headers.get(hdrs.UPGRADE, "").lower() == "websocket":
        headers += ("connection", "Upgrade"), ("upgrade", "websocket")
    try:
        encoded = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in headers]
        return h11.Request(method=request.method, target=target, headers=encoded)
    except (h11.LocalProtocolError, UnicodeError) as error:
        raise ApiError(Reason.INVALID_ARGUMENT, f"the request is not valid HTTP/1.1: {error!s:.200}") from None


def _end_to_end(headers: Iterable[tuple[str, str]]) -> Headers:
    return [header for header in headers if header[0] not in _HOP_BY_HOP]


def _text(value: bytes) -> str:
    text = value.decode(errors="replace")
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)
