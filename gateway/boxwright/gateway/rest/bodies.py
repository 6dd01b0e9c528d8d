"""Reading a request's body. The server decodes none itself, since those for tunnels must pass as they are."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError

from boxwright.api.errors import ApiError, Reason
from boxwright.protocol.frames import CHUNK_SIZE

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def decoded_pieces(request: web.Request) -> AsyncIterator[bytes]:
    encoding = request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise ApiError(Reason.INVALID_ARGUMENT, "a body's Content-Encoding must be gzip or deflate")
    return _pieces(request) if encoding == "identity" else _inflated(_pieces(request))


async def _pieces(request: web.Request) -> AsyncIterator[bytes]:
    try:
        while piece := await request.content.readany():
            yield piece
    except (web.RequestPayloadError, HttpProcessingError) as error:
        raise _unreadable(error) from None


async def _inflated(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    async for data in pieces:
        while data:
            if inflater.eof:  # gzip files may be joined.
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                piece = inflater.decompress(data, CHUNK_SIZE)
            except zlib.error as error:
                raise _unreadable(error) from None
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if piece:
                yield piece
            await asyncio.sleep(0)  # A little input can be much work.
    if not inflater.eof:
        raise _unreadable("its compressed data is cut short")


def _unreadable(cause: object) -> ApiError:
    return ApiError(Reason.INVALID_ARGUMENT, f"the body cannot be read: {cause}")
