"""One request to a route: reading what it brings, and answering it."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from aiohttp import hdrs, web
from pydantic import ValidationError

from boxwright.api import limits, streams
from boxwright.api.base import Input, Output
from boxwright.api.errors import ApiError, ErrorResponse, Reason
from boxwright.api.routes import Route
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.failures import text
from boxwright.gateway.rest.bodies import decoded_pieces
from boxwright.gateway.services import Services
from boxwright.protocol.client import Content
from boxwright.protocol.frames import CHUNK_SIZE

Given = TypeVar("Given", bound=Input)
Parts = Sequence[bytes | memoryview]
Handler = Callable[["Call"], Awaitable[Output | web.StreamResponse | None]]

HANDLERS: dict[Route, Handler] = {}


def handles(route: Route) -> Callable[[Handler], Handler]:
    return lambda handler: HANDLERS.setdefault(route, handler)


class Call:
    caller: Caller
    given_guest: Guest | None = None  # On a route that names no box.

    def __init__(self, request: web.Request, services: Services) -> None:
        self.request = request
        self._arrived = time.monotonic()
        self.services = services
        self.parts = request.match_info
        self.namespace = self.parts.get("namespace", "")
        self.headers: dict[str, str] = {}  # For a streamed answer.
        self._stream: web.StreamResponse | None = None

    @property
    def bearer_token(self) -> str:
        scheme, _, token = self.request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        return token if scheme.lower() == "bearer" else ""

    def query(self, model: type[Given]) -> Given:
        try:
            return model.model_validate(dict(self.request.query))
        except ValidationError as error:
            raise invalid("query", error) from None

    async def body(self, model: type[Given], limit: int = limits.JSON_BYTES) -> Given:
        return parse(model, await self.raw_body(limit) or b"{}")

    async def raw_body(self, limit: int = limits.JSON_BYTES) -> bytearray:
        raw = bytearray()
        if (self.request.content_length or 0) <= limit:
            pieces = self.pieces()
            while len(raw) <= limit and (piece := await anext(pieces, b"")):
                raw += piece
        if max(len(raw), self.request.content_length or 0) > limit:
            raise ApiError(Reason.TOO_LARGE, f"the body is larger than the limit of {limit} bytes")
        return raw

    async def content(self) -> Content:
        """The body's bytes: whole if they are few, and otherwise as they come."""
        size = self.request.content_length
        if size is None or size > CHUNK_SIZE or hdrs.CONTENT_ENCODING in self.request.headers:
            return self.pieces()
        return await self.request.content.read()

    def pieces(self) -> AsyncIterator[bytes]:
        return decoded_pieces(self.request)

    def aged(self, seconds: float | None) -> float | None:
        """A client's "so long ago" as of now, since a request may wait for its box to start."""
        return None if seconds is None else seconds + time.monotonic() - self._arrived

    async def guest(self) -> Guest:
        return self.given_guest or await self.services.boxes.guest(self.caller, self.namespace, self.parts["box"])

    async def send(self, content_type: str, parts: Parts) -> None:
        """More of a streamed answer. Until the first call, a failure can still have its own HTTP status."""
        if self._stream is None:
            self._stream = web.StreamResponse(headers={hdrs.CONTENT_TYPE: content_type, **_UNBUFFERED, **self.headers})
            await self._stream.prepare(self.request)
        if self._stream.content_length is None:  # Each write is then an HTTP chunk, which costs more than the join.
            parts = [b"".join(parts)]
        for part in parts:
            await self._stream.write(part)

    async def finish(self, content_type: str, parts: Parts) -> web.StreamResponse:
        """The rest. If nothing was sent before, the whole answer takes one write."""
        data = b"".join(parts)
        if self._stream is None:
            return web.Response(body=data, headers={hdrs.CONTENT_TYPE: content_type, **_INERT, **self.headers})
        await self._stream.write_eof(data)
        return self._stream

    async def fail(self, error: ApiError, operation: str) -> web.StreamResponse:
        body = to_json(ErrorResponse(error=error.describe(operation)))
        if self._stream is None:
            headers = _ERROR_HEADERS.get(error.reason)
            return web.Response(body=body, status=error.reason.status, headers=headers, content_type=streams.JSON)
        endings = {streams.FRAMES: streams.frame(streams.Frame.ERROR, body), streams.LINES: body + b"\n"}
        return await self.break_off(endings.get(self._stream.content_type))

    async def break_off(self, last_words: bytes | None) -> web.StreamResponse:
        """End a streamed answer that has failed."""
        assert self._stream is not None
        transport = self.request.transport
        if transport and not transport.is_closing():
            # Plain bytes have no way to say it, and a client that has stopped reading must not be waited for.
            if last_words and not transport.get_write_buffer_size():
                await self._stream.write_eof(last_words)
            else:
                transport.abort()
        return self._stream


_INERT = {"X-Content-Type-Options": "nosniff"}  # A browser must never take a box's bytes for a page.
_UNBUFFERED = {**_INERT, "X-Accel-Buffering": "no"}
_ERROR_HEADERS: Mapping[Reason, Mapping[str, str]] = {
    Reason.UNAUTHENTICATED: {hdrs.WWW_AUTHENTICATE: "Bearer"},
    Reason.TOO_MANY_REQUESTS: {hdrs.RETRY_AFTER: "1"},
}


def parse(model: type[Given], body: bytes | bytearray) -> Given:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise invalid("body", error) from None


def to_json(answer: Output) -> bytes:
    return answer.__pydantic_serializer__.to_json(answer, by_alias=True)


def to_lines(answers: Iterable[Output]) -> Parts:
    """With nothing to say, it is the empty line that keeps a connection alive."""
    return b"\n".join(map(to_json, answers)), b"\n"


def invalid(part: str, error: ValidationError) -> ApiError:
    faults = [f"{'.'.join(map(str, fault['loc'])) or part}: {fault['msg']}" for fault in error.errors()[:5]]
    return ApiError(Reason.INVALID_ARGUMENT, text(f"invalid {part}: {'; '.join(faults)}"[:2000]))
