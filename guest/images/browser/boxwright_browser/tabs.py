"""Chromium's tabs, as its events tell of them."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

from boxwright_browser.engines import Socket
from boxwright_browser.errors import failed
from boxwright_browser.protocol import Connection, Json, RefusedError

_REACTING_SECONDS = 3
_TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"

_refs = itertools.count(1)  # None is used twice, so an old one never names a new page's element.


class Tab:
    def __init__(self, connection: Connection, id: str, session: str) -> None:
        self.id = id
        self.session = session
        self.loaded = asyncio.Event()
        self.loaded.set()
        self.dialog: Json | None = None
        self._connection = connection
        self._refs: dict[int, int] = {}
        self._load_due = 0.0

    @property
    def is_at_rest(self) -> bool:
        """A load that the page has asked for begins a moment later, or never."""
        return self.loaded.is_set() and time.monotonic() > self._load_due

    async def call(self, method: str, /, **params: Any) -> Json:
        return await self._connection.call(method, params, self.session)

    async def let_react(self) -> None:
        """Wait for it to draw, and for its handlers and instant timers. Where scripts are barred, none will say so."""
        with contextlib.suppress(TimeoutError, RefusedError):
            async with asyncio.timeout(_REACTING_SECONDS):
                await self.call("Runtime.evaluate", expression=_TWO_FRAMES, awaitPromise=True)

    def ref_of(self, node: int) -> int:
        return self._refs.get(node) or self._refs.setdefault(node, next(_refs))

    def node_of(self, ref: int) -> int | None:
        return next((node for node, each in self._refs.items() if each == ref), None)

    def hear(self, method: str, params: Json) -> None:
        is_top = params.get("frameId") == self.id
        match method:
            case "Page.frameRequestedNavigation" if is_top and params["disposition"] == "currentTab":
                self._load_due = time.monotonic() + _REACTING_SECONDS
            case "Page.frameStartedLoading" if is_top:
                self._load_due = 0
                self.loaded.clear()
            case "Page.frameStoppedLoading" if is_top:
                self.loaded.set()
            case "Page.frameNavigated" if params["frame"]["id"] == self.id:
                self._refs.clear()
            case "Page.javascriptDialogOpening":
                self.dialog = params
            case "Page.javascriptDialogClosed":
                self.dialog = None


class Tabs:
    """Those of the default context. The newest is the one that actions use."""

    def __init__(self, socket: Socket) -> None:
        self.connection = Connection(socket, self._hear)
        self.notes: list[str] = []
        """What has happened that the next answer should tell of."""
        self._context = ""
        self._open: dict[str, Json] = {}
        self._attached: dict[str, Tab] = {}
        self._confirming: bool | None = None
        self._chores: set[asyncio.Task[None]] = set()

    async def discover(self) -> None:
        self._context = (await self.connection.call("Target.getBrowserContexts"))["defaultBrowserContextId"]
        await self.connection.call("Target.setDiscoverTargets", {"discover": True})

    async def current(self) -> Tab:
        if not self._open:
            await self.connection.call("Target.createTarget", {"url": "about:blank"})
        id = next(reversed(self._open))
        if not (tab := self._attached.get(id)):
            attached = await self.connection.call("Target.attachToTarget", {"targetId": id, "flatten": True})
            tab = self._attached[id] = Tab(self.connection, id, attached["sessionId"])
            await tab.call("Page.enable")
        return tab

    def is_popup(self, tab: Tab) -> bool:
        return self._open.get(tab.id, {}).get("openerId") in self._open

    async def close(self, id: str) -> None:
        self._forget(id, "the tab was closed")
        await self.connection.call("Target.closeTarget", {"targetId": id})

    async def close_all(self) -> None:
        for id in list(self._open):
            await self.close(id)

    @contextlib.contextmanager
    def answering_dialogs(self, *, confirm: bool) -> Iterator[None]:
        """At other times they are left to whichever client caused them."""
        self._confirming = confirm
        for tab in self._attached.values():
            self._answer_dialog(tab)
        try:
            yield
        finally:
            self._confirming = None

    def _hear(self, event: Json) -> None:
        method, params = event["method"], event["params"]
        match method:
            case "Target.targetCreated":
                target = params["targetInfo"]
                if target["type"] == "page" and target["browserContextId"] == self._context:
                    self._open[target["targetId"]] = target
            case "Target.targetDestroyed":
                self._forget(params["targetId"], "the tab was closed")
            case "Target.targetCrashed" if params["targetId"] in self._open:
                self.notes.append("The page crashed, perhaps for lack of memory, and its tab was closed.")
                self._forget(params["targetId"], "the page crashed, perhaps for lack of memory")
                self._soon("Target.closeTarget", {"targetId": params["targetId"]})
        for tab in self._attached.values():
            if tab.session == event.get("sessionId"):
                tab.hear(method, params)
                self._answer_dialog(tab)

    def _forget(self, id: str, why: str) -> None:
        self._open.pop(id, None)
        if tab := self._attached.pop(id, None):
            tab.loaded.set()
            self.connection.fail(failed(why), tab.session)

    def _answer_dialog(self, tab: Tab) -> None:
        if (dialog := tab.dialog) and self._confirming is not None:
            tab.dialog, accept = None, self._confirming or dialog["type"] in ("alert", "beforeunload")
            note = f"A dialog ({dialog['type']}) was {'accepted' if accept else 'dismissed'}: {dialog['message']:.500}"
            self.notes = [*self.notes[-9:], note]
            answer = {"accept": accept, "promptText": dialog.get("defaultPrompt", "")}
            self._soon("Page.handleJavaScriptDialog", answer, tab.session)

    def _soon(self, method: str, params: Json, session: str | None = None) -> None:
        async def call() -> None:
            await asyncio.gather(self.connection.call(method, params, session), return_exceptions=True)

        self._chores.add(chore := asyncio.create_task(call()))
        chore.add_done_callback(self._chores.remove)
