"""One request of MCP's streamable HTTP. The `mcp` package speaks ASGI, and this carries that over aiohttp.

No session is kept, so any replica can answer any request.
"""

import asyncio
import logging
from collections.abc import MutableMapping
from typing import Any

from aiohttp import hdrs, web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from boxwright.sdk.tools import AsyncToolbox
from boxwright.sdk.tools.mcp_server import mcp_server

Message = MutableMapping[str, Any]

logging.getLogger("mcp").setLevel(logging.WARNING)  # Or each request would log its start and its end.


async def answer(request: web.Request, body: bytes, toolbox: AsyncToolbox) -> web.Response:
    response, content = web.Response(), bytearray()
    # Nothing follows the body. If the client leaves, aiohttp cancels this.
    arriving: asyncio.Queue[Message] = asyncio.Queue()
    arriving.put_nowait({"type": "http.request", "body": body})

    async def send(message: Message) -> None:
        content.extend(message.get("body", b""))
        if message["type"] == "http.response.start":
            response.set_status(message["status"])
            response.headers.extend((name.decode(), value.decode()) for name, value in message["headers"])

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "query_string": b"", "headers": headers}
    manager = StreamableHTTPSessionManager(mcp_server(toolbox), json_response=True, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, arriving.get, send)
    response.headers.popall(hdrs.CONTENT_LENGTH, None)
    response.body = bytes(content)
    return response
