"""Each browser's fixed port. Its own has an address that changes at each start, and refuses a tunnel's Host."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import aiohttp
from aiohttp import web

from boxwright_browser.engines import Engine, Socket
from boxwright_browser.errors import ActionError


class Endpoint:
    """`farewell` gets the connection to the browser once its client has gone."""

    def __init__(self, engine: Engine, farewell: Callable[[Socket], Awaitable[None]] | None = None) -> None:
        self._engine = engine
        self._farewell = farewell
        self._farewells: set[asyncio.Future[None]] = set()

    async def listen(self, port: int) -> None:
        await asyncio.get_running_loop().create_server(web.Server(self._serve, access_log=None), "127.0.0.1", port)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if "Origin" in request.headers:  # Or any page that the browser shows could take it over.
            return web.Response(status=403, text="A web page may not drive the browser. Send no Origin header.\n")
        client = web.WebSocketResponse(max_msg_size=0, compress=False)
        if not client.can_prepare(request):
            return web.Response(status=426, text="This is a WebSocket. Use its ws:// or wss:// URL.\n")
        if self._farewells:
            await asyncio.wait(self._farewells)
        try:
            browser = await self._engine.connect()
        except ActionError as error:
            return web.Response(status=502, text=f"{error}\n")
        async with browser:
            await client.prepare(request)
            directions = [asyncio.create_task(self._up(client, browser)), asyncio.create_task(_down(browser, client))]
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
            for direction in directions:
                direction.cancel()
            await asyncio.gather(*directions, return_exceptions=True)
            if self._farewell:
                self._farewells.add(farewell := asyncio.ensure_future(self._farewell(browser)))
                farewell.add_done_callback(self._farewells.remove)
                await farewell
        return client

    async def _up(self, client: web.WebSocketResponse, browser: Socket) -> None:
        async for message in client:
            await self._engine.trust.update()
            await browser.send_str(message.data)


async def _down(browser: Socket, client: web.WebSocketResponse) -> None:
    async for message in browser:
        await client.send_str(message.data)


async def end_session(browser: Socket) -> None:
    """Firefox has room for one session, and keeps that of a client that has vanished."""
    with contextlib.suppress(ConnectionError, aiohttp.ClientError, TimeoutError):
        await browser.send_json({"id": 0, "method": "session.end", "params": {}})
        async with asyncio.timeout(30):
            async for message in browser:
                if message.json().get("id") == 0:
                    break
