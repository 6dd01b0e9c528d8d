"""Carries out actions in Chromium, one at a time, and waits for the page that each leads to."""

import asyncio
import contextlib
from typing import Any

from boxwright_browser.actions import ACTIONS
from boxwright_browser.elements import OBJECTS, result_of
from boxwright_browser.engines import Engine
from boxwright_browser.errors import ActionError
from boxwright_browser.protocol import Json, RefusedError
from boxwright_browser.tabs import Tab, Tabs

_LOOKING = ("read", "screenshot")
_INPUT = ("click", "type", "press", "scroll")
_BARE = ("screenshot", "evaluate")  # Their callers get only a value, so notes wait for another action.
_GRACE_SECONDS = 10
_STATE = """({
    url: location.href, title: document.title.slice(0, 1000), state: document.readyState,
    status: performance.getEntriesByType("navigation")[0]?.responseStatus || null,
})"""


class Driver:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tabs: Tabs | None = None
        self._lock = asyncio.Lock()

    async def act(self, action: str, timeout: float, confirm: bool = False, **arguments: Any) -> Json:
        async with self._lock:
            tabs = await self.tabs()
            with tabs.answering_dialogs(confirm=confirm):
                answer = await _act(tabs, action, timeout, arguments)
            if action not in _BARE:
                answer["notes"], tabs.notes = tabs.notes, []
            return answer

    async def tabs(self) -> Tabs:
        await self._engine.trust.update()
        if not self._tabs or self._tabs.connection.reader.done():
            tabs = Tabs(await self._engine.connect())
            await tabs.discover()
            if self._tabs:
                tabs.notes.append("The browser had ended, and was started again with no tabs.")
            self._tabs = tabs
        return self._tabs


async def _act(tabs: Tabs, action: str, timeout: float, arguments: Json) -> Json:
    answer = None
    try:
        async with asyncio.timeout(timeout):
            answer = await ACTIONS[action](tabs, await tabs.current(), **arguments)
            if action in _INPUT:
                await (await tabs.current()).let_react()
            return answer | await _settle(tabs, wait=action not in _LOOKING)
    except TimeoutError:
        state = await _interrupt(tabs)
    if answer is None or state is None:
        fate = "its scripts and loading were stopped" if state else "its tab did not answer, and was closed"
        raise ActionError("browser_timeout", f"the page did not finish `{action}` within {timeout:g} s; {fate}")
    tabs.notes.append(f"The page had not finished loading after {timeout:g} s, and was stopped.")
    return answer | state


async def _settle(tabs: Tabs, *, wait: bool) -> Json:
    """Describe the newest tab once it has loaded. Meanwhile its page may be replaced, or another tab open."""
    while True:
        tab = await tabs.current()
        try:
            state = await _state(tab)
        except RefusedError:
            state = None
        is_loaded = state and state["state"] == "complete" and tab.is_at_rest
        if state and (is_loaded or not wait) and tab is await tabs.current():
            return state
        await (asyncio.sleep(0.05) if tab.loaded.is_set() else tab.loaded.wait())


async def _state(tab: Tab) -> Json:
    answer = await tab.call("Runtime.evaluate", expression=_STATE, returnByValue=True)
    await tab.call("Runtime.releaseObjectGroup", objectGroup=OBJECTS)
    state: Json = result_of(answer)["value"]
    return state


async def _interrupt(tabs: Tabs) -> Json | None:
    """Leave the browser fit for the next action, if need be without the tab."""
    tab = None
    with contextlib.suppress(TimeoutError, RefusedError):
        async with asyncio.timeout(_GRACE_SECONDS):
            tab = await tabs.current()
            await tab.call("Page.stopLoading")
            await tab.call("Runtime.terminateExecution")
            return await _settle(tabs, wait=False)
    if tab:
        await tabs.close(tab.id)
    return None
