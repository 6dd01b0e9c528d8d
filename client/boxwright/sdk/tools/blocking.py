"""The toolbox for programs without an event loop. The tools run on a thread of their own."""

import asyncio
import dataclasses
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from boxwright.api.tools import Format, Policy
from boxwright.sdk.aio.client import AsyncClient
from boxwright.sdk.sync.client import Client
from boxwright.sdk.tools.results import ToolResult
from boxwright.sdk.tools.toolbox import AsyncToolbox, Given

T = TypeVar("T")


class Toolbox:
    """As `AsyncToolbox`. Any number of threads may share one."""

    def __init__(self, client: Client, policy: Policy | None = None) -> None:
        self._client = asynchronous_twin(client)
        self._toolbox = AsyncToolbox(self._client, policy)
        self.tools, self.scope, self.definitions = self._toolbox.tools, self._toolbox.scope, self._toolbox.definitions
        self._loop = asyncio.new_event_loop()
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if not self._closing.done():
                self._run(self._toolbox.__aexit__())
        finally:
            self.close()

    def close(self) -> None:
        """Close its connections, and leave its boxes."""
        if not self._closing.done():
            self._closing.set_result(None)
            self._thread.join()

    def execute(self, format: Format, reply: object) -> list[Any]:
        return self._run(self._toolbox.execute(format, reply))

    def call(self, name: str, arguments: Given = None) -> ToolResult:
        return self._run(self._toolbox.call(name, arguments))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        outcome = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return outcome.result()
        finally:
            outcome.cancel()

    def _serve(self) -> None:
        async def until_closed() -> None:
            async with self._client:
                await asyncio.wrap_future(self._closing)

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_closed())


def asynchronous_twin(client: Client) -> AsyncClient:
    names = [each.name for each in dataclasses.fields(client.settings) if each.init]
    return AsyncClient(**{name: getattr(client.settings, name) for name in names})
