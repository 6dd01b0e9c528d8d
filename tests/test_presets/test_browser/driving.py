"""What the tests of browsers share."""

import itertools
import json
import re
import struct
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

SITE = "http://localhost:8000/"
PUPPETEER = Path(__file__).with_name("javascript") / "program.mjs"
PATIENCE_SECONDS = 600
PATIENCE_MS = PATIENCE_SECONDS * 1000


def number_of(text, label):
    return int(re.search(rf'\[(\d+)\] \w+ "{label}"', text)[1])


def size_of(png):
    assert png.startswith(b"\x89PNG")
    return struct.unpack(">II", png[16:24])


class FirefoxTab:
    def __init__(self, socket):
        self._socket, self._numbers, self.context = socket, itertools.count(1), None

    async def call(self, method, **params):
        await self._socket.send_json({"id": (number := next(self._numbers)), "method": method, "params": params})
        while (answer := await self._socket.receive_json()).get("id") != number:
            pass
        assert answer["type"] == "success", answer
        return answer["result"]

    async def navigate(self, url, wait="complete"):
        await self.call("browsingContext.navigate", context=self.context, url=url, wait=wait)

    async def evaluate(self, script):
        options = {"target": {"context": self.context}, "awaitPromise": True}
        answer = await self.call("script.evaluate", expression=f"(async () => JSON.stringify({script}))()", **options)
        return json.loads(answer["result"]["value"])


@asynccontextmanager
async def firefox_tab(box):
    """It leaves as a client that has crashed would, without ending its session."""
    async with aiohttp.ClientSession() as http, http.ws_connect(box.browser.endpoint("firefox")) as socket:
        tab = FirefoxTab(socket)
        await tab.call("session.new", capabilities={})
        tab.context = (await tab.call("browsingContext.getTree"))["contexts"][0]["context"]
        yield tab
