"""Has each browser show a page before the template is saved, so that its code and fonts are loaded in every box."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from aiohttp import web

from boxwright_browser.driver import Driver
from boxwright_browser.engines import Engine
from boxwright_browser.protocol import Connection

_PAGE = "<!doctype html><title>Ready</title><h1>Ready</h1><p>Text <a href=/>link</a> <input> <button>Go</button>"
_PATIENCE_SECONDS = 1200


async def warm_up(driver: Driver, firefox: Engine) -> None:
    async with _page() as url:
        await asyncio.gather(_warm_chromium(driver, url), _warm_firefox(firefox))


async def _warm_chromium(driver: Driver, url: str) -> None:
    await driver.act("navigate", _PATIENCE_SECONDS, url=url)
    await driver.act("read", _PATIENCE_SECONDS)
    await driver.act("screenshot", _PATIENCE_SECONDS, full_page=False)
    await (await driver.tabs()).close_all()  # A tab's process holds the state of Math.random.


async def _warm_firefox(firefox: Engine) -> None:
    async with await firefox.connect() as socket:
        connection = Connection(socket)
        await connection.call("session.new", {"capabilities": {}})  # This waits for its window.
        await connection.call("browsingContext.getTree")
        await connection.call("session.end")
    firefox.freeze()


@contextlib.asynccontextmanager
async def _page() -> AsyncIterator[str]:
    async def serve(_: web.BaseRequest) -> web.Response:
        return web.Response(text=_PAGE, content_type="text/html", headers={"Cache-Control": "no-store"})

    runner = web.ServerRunner(web.Server(serve))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()
