"""Calls and events on one WebSocket. The DevTools protocol and WebDriver BiDi frame them alike."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from typing import Any

from boxwright_browser.engines import Socket
from boxwright_browser.errors import ActionError, failed

Json = dict[str, Any]


class RefusedError(ActionError):
    def __init__(self, message: str) -> None:
        super().__init__("browser_failed", message)


class Connection:
    def __init__(self, socket: Socket, on_event: Callable[[Json], None] = lambda _: None) -> None:
        self._socket = socket
        self._on_event = on_event
        self._numbers = itertools.count(1)
        self._calls: dict[int, tuple[str | None, asyncio.Future[Json]]] = {}
        self.reader = asyncio.create_task(self._read())

    async def call(self, method: str, params: Json | None = None, session: str | None = None) -> Json:
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        request = {"id": number, "method": method, "params": params or {}} | ({"sessionId": session} if session else {})
        self._calls[number] = session, answer
        try:
            await self._socket.send_json(request)
            message: Json = await answer
        except ConnectionError:
            raise _gone() from None
        finally:
            del self._calls[number]
        if error := message.get("error"):
            raise RefusedError(message.get("message") or error["message"])
        result: Json = message["result"]
        return result

    def fail(self, error: ActionError, session: str | None = None) -> None:
        """End the calls that wait, of one session or of all."""
        for owner, answer in self._calls.values():
            if session in (None, owner) and not answer.done():
                answer.set_exception(error)

    async def _read(self) -> None:
        with contextlib.suppress(ConnectionError, TypeError):  # The latter is how aiohttp reports the end.
            while True:
                message = await self._socket.receive_json()
                if "method" in message:
                    self._on_event(message)
                elif (call := self._calls.get(message.get("id"))) and not call[1].done():
                    call[1].set_result(message)
        self.fail(_gone())
        await self._socket.close()


def _gone() -> ActionError:
    return failed("the browser has ended, and its tabs with it; the next action starts it again")
