"""A client's way to the gateway: its credential, its connections and its retries."""

import math
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from boxwright.api import routes
from boxwright.api.approvals import ApprovalList
from boxwright.api.boxes import BoxList
from boxwright.api.credentials import TICKET_SECONDS
from boxwright.api.errors import ErrorResponse
from boxwright.api.images import ImageList
from boxwright.api.server import Principal
from boxwright.api.snapshots import SnapshotList
from boxwright.api.streams import KEEPALIVE_SECONDS
from boxwright.api.volumes import VolumeList
from boxwright.sdk.aio.exchange import AsyncAnswer, exchange
from boxwright.sdk.aio.kubernetes import log_in
from boxwright.sdk.errors import AuthenticationError, BoxwrightError, ConfigurationError, from_wire
from boxwright.sdk.requests import BackOff, M, Request, refusal
from boxwright.sdk.settings import Settings
from boxwright.sdk.transport.asynchronous import Connections, Lock, sleep

Page = TypeVar("Page", ApprovalList, BoxList, ImageList, SnapshotList, VolumeList)
Content = bytes | Callable[[], AsyncIterable[bytes]]  # A function is called once for each attempt.

SILENCE_SECONDS = 4 * KEEPALIVE_SECONDS  # After this, a stream that should have keep-alives counts as broken.
_FIRST_CONTACT_SECONDS = 1  # An address that has never answered is more likely wrong than restarting.
_TIDYING_SECONDS = 10
_RENEW_EARLY_SECONDS = 60
_NEW_TICKET_SECONDS = 5  # If a ticket this young is refused, another would be too.


class AsyncSession:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._namespace = settings.namespace
        self._connections: Connections | None = None
        self._lock = Lock()
        self._token = settings.api_key
        self._ticket_time = -math.inf
        self._answered = self._closed = False

    async def aclose(self) -> None:
        connections, self._connections, self._closed = self._connections, None, True
        if connections:
            await connections.aclose()

    async def namespace(self) -> str:
        await self._connect()
        if not self._namespace:
            self._namespace = (await self.get(Request(routes.GET_ME), Principal)).path_prefix
        return self._namespace

    async def get(self, request: Request, model: type[M], content: Content = b"") -> M:
        return request.decode(model, await self.call(request, content))

    async def pages(self, request: Request, model: type[Page]) -> AsyncGenerator[Page, None]:
        while True:
            yield (page := await self.get(request, model))
            if not page.next_page_token:
                return
            request.query = {**(request.query or {}), "pageToken": page.next_page_token}

    async def call(self, request: Request, content: Content = b"") -> bytes:
        back_off = BackOff()
        while True:
            try:
                with await self.open(request, content) as answer:
                    return await answer.read_all()
            except BoxwrightError as error:
                await self.pause_or_raise(request, error, back_off)

    async def try_once(self, request: Request) -> None:
        """For tidying up, which must neither hide the error that led to it nor hold that back for long."""
        with suppress(BoxwrightError), await self.open(request, timeout=_TIDYING_SECONDS) as answer:
            await answer.read_all()

    @asynccontextmanager
    async def deleting_if_interrupted(self, boxes: Iterable[str]) -> AsyncIterator[None]:
        try:
            yield
        except BaseException as error:
            for name in () if isinstance(error, Exception) else boxes:
                await self.try_once(Request(routes.DELETE_BOX, {"box": name}))
            raise

    async def pause_or_raise(self, request: Request, error: BoxwrightError, back_off: BackOff) -> None:
        """Return when it is time for another attempt, if one is safe."""
        patience = min(self.settings.retry_seconds, math.inf if self._answered else _FIRST_CONTACT_SECONDS)
        if not request.may_follow(error) or (pause := back_off.next_pause(patience)) is None:
            raise error
        await sleep(pause)

    async def open(self, request: Request, content: Content = b"", timeout: float | None = None) -> AsyncAnswer:
        """One attempt. An answer that is an error is raised."""
        connections, route = await self._connect(), request.route
        namespace = self._namespace or (await self.namespace() if "{namespace}" in route.path else "default")
        target, body = request.encode(namespace)
        token, issued = self._token, self._ticket_time
        headers = {"Authorization": f"Bearer {token}", "Content-Type": route.takes, **request.headers}
        payload = body or (content() if callable(content) else content)
        answer = await exchange(connections, route.operation, route.method, target, headers, payload, timeout)
        self._answered = True
        if answer.status < 300:
            return answer
        with answer:
            error = refusal(route.operation, answer.status, await answer.read_all())
        is_old_ticket = not self.settings.api_key and time.time() - issued > _NEW_TICKET_SECONDS
        if isinstance(error, AuthenticationError) and is_old_ticket:
            error.code = "ticket_expired"
            if token == self._token:
                self._ticket_time = -math.inf
        raise error

    async def lines(self, request: Request, model: type[M], *, reconnect: bool = False) -> AsyncGenerator[M, None]:
        """A stream of objects. Once it has begun, it starts over after a break only with `reconnect`."""
        back_off, begun = BackOff(), False
        while True:
            try:
                with await self.open(request) as answer:
                    rest = b""
                    while chunk := await answer.read(SILENCE_SECONDS):
                        *complete, rest = (rest + chunk).split(b"\n")
                        for line in filter(None, complete):
                            if line.startswith(b'{"error":'):
                                raise from_wire(request.decode(ErrorResponse, line).error)
                            begun = True
                            back_off.reset()
                            yield request.decode(model, line)
                    return
            except BoxwrightError as error:
                if begun and not reconnect:
                    raise
                await self.pause_or_raise(request, error, back_off)

    async def _connect(self) -> Connections:
        if self._connections and not self._needs_ticket():
            return self._connections
        if self._closed:
            raise ConfigurationError("the client is closed", suggestion="Use its boxes inside its `with` block.")
        async with self._lock:
            if self.settings.api_key:
                self._connections = self._connections or Connections(self.settings.gateway())
            elif not self._connections or self._needs_ticket():
                async with log_in(self.settings) as kubernetes:
                    self._namespace = self._namespace or kubernetes.namespace
                    if not self._connections:
                        self._connections = Connections(self.settings.gateway(*await kubernetes.find_gateway()))
                    self._token, self._ticket_time = await kubernetes.new_ticket(), time.time()
            return self._connections

    def _needs_ticket(self) -> bool:
        # By the wall clock, since the other one stands still while a laptop sleeps.
        return not self.settings.api_key and time.time() - self._ticket_time > TICKET_SECONDS - _RENEW_EARLY_SECONDS
