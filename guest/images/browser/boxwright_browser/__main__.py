"""The server. Each connection to its first port carries one line of JSON each way, from `boxwright-browser`."""

import asyncio
import contextlib
import errno
import json
import socket
import sys
import traceback

import aiohttp

from boxwright_browser import engines
from boxwright_browser.confinement import confine
from boxwright_browser.driver import Driver
from boxwright_browser.endpoints import Endpoint, end_session
from boxwright_browser.errors import ActionError
from boxwright_browser.protocol import Json
from boxwright_browser.warm_up import warm_up

_REQUESTS_PORT = 9221
_PORTS = {"chromium": 9222, "firefox": 9223}
_LONGEST_REQUEST = 16 << 20


class Server:
    def __init__(self, http: aiohttp.ClientSession) -> None:
        home = confine()
        self._engines = {"chromium": engines.chromium(home, http), "firefox": engines.firefox(home, http)}
        self._driver = Driver(self._engines["chromium"])
        self._warm = asyncio.Event()

    async def run(self, listener: socket.socket, *, warm: bool) -> None:
        await Endpoint(self._engines["chromium"]).listen(_PORTS["chromium"])
        await Endpoint(self._engines["firefox"], end_session).listen(_PORTS["firefox"])
        server = await asyncio.start_server(self._visit, sock=listener, limit=_LONGEST_REQUEST)
        if warm:
            await warm_up(self._driver, self._engines["firefox"])
        self._warm.set()
        await server.serve_forever()

    async def _visit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                answer = await self._answer(json.loads(await reader.readline()))  # No page's request begins as JSON.
            except ActionError as error:
                answer = {"error": {"code": error.code, "message": str(error)}}
            except Exception:
                answer = {"error": {"code": "browser_failed", "message": traceback.format_exc(limit=-1)}}
            # A page's text may hold half of a surrogate pair, which strict parsers refuse.
            writer.write(json.dumps(answer, ensure_ascii=False).encode(errors="replace") + b"\n")
            await writer.drain()

    async def _answer(self, request: Json) -> Json:
        await self._warm.wait()
        match request["action"]:
            case "ready":
                return {}
            case "start":
                await (await self._engines[request["engine"]].connect()).close()
                return {"port": _PORTS[request["engine"]]}
        return await self._driver.act(**request)


async def main() -> None:
    try:
        listener = socket.create_server(("127.0.0.1", _REQUESTS_PORT))
    except OSError as error:
        sys.exit(0 if error.errno == errno.EADDRINUSE else str(error))
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout()) as http:
        await Server(http).run(listener, warm="--warm" in sys.argv)


asyncio.run(main())
