"""Keeps one worker running, and serving the boxes that it should."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple, NoReturn

from pydantic import ValidationError

from boxwright.aio.waiting import wait_for_event
from boxwright.egress import messages
from boxwright.egress.messages import Apply, Collect, Configure, Refusal, Remove, Reply, Request
from boxwright.node.network.namespace import open_attachment
from boxwright.node.network.process import WorkerProcess

RefusalHandler = Callable[[str, list[Refusal]], None]

_COLLECT_SECONDS = 2.0  # This is also how a worker's death is noticed.
_ANSWER_SECONDS = 120  # A new worker on an emulated machine is slow to start.
_RESPAWN_PAUSE = 0.5

logger = logging.getLogger(__name__)


class EgressError(Exception):
    pass


class _Wanted(NamedTuple):
    request: Apply
    vmm: int


class Supervisor:
    def __init__(self, process: WorkerProcess, configuration: Configure, on_refusals: RefusalHandler) -> None:
        self.surveyed = asyncio.Event()
        self._process = process
        self._configuration = configuration
        self._on_refusals = on_refusals
        self._wanted: dict[str, _Wanted] = {}
        self._served: dict[str, int] = {}  # The network namespace of each box that the worker has.
        self._due: dict[str, list[asyncio.Future[None]]] = {}
        self._news = asyncio.Event()

    @property
    def boxes(self) -> set[str]:
        return self._wanted.keys() | self._served.keys()

    def user_of(self, namespace: int) -> str | None:
        wanted = ((uid, each.request.namespace) for uid, each in self._wanted.items())
        return next((uid for uid, each in (*wanted, *self._served.items()) if each == namespace), None)

    async def apply(self, request: Apply, vmm: int) -> None:
        """A namespace that is served under another name, as a spare's is, passes to this one."""
        own_copy = os.dup(vmm)
        self._forget(self.user_of(request.namespace) or request.uid)
        self._forget(request.uid)
        self._wanted[request.uid] = _Wanted(request, own_copy)
        await self._settled(request.uid)

    async def remove(self, uid: str) -> None:
        self._forget(uid)
        await self._settled(uid)

    def discard(self, uid: str) -> None:
        self._forget(uid)
        self._due.setdefault(uid, [])
        self._news.set()

    async def run(self) -> NoReturn:
        try:
            while True:
                try:
                    with await self._process.connect() as channel:
                        await self._drive(channel)
                except (OSError, ValidationError) as error:
                    logger.warning("Replacing a relay worker after %r; its log is %s", error, self._process.log)
                await self._process.stop()
                self._served.clear()
                await asyncio.sleep(_RESPAWN_PAUSE)
        finally:
            for uid in list(self._wanted):
                self._forget(uid)

    def _forget(self, uid: str) -> None:
        if wanted := self._wanted.pop(uid, None):
            os.close(wanted.vmm)

    async def _settled(self, uid: str) -> None:
        settled = asyncio.get_running_loop().create_future()
        self._due.setdefault(uid, []).append(settled)
        self._news.set()
        await settled

    async def _drive(self, channel: socket.socket) -> NoReturn:
        self._served = (await _ask(channel, self._configuration)).namespaces
        self.surveyed.set()
        for uid in self._wanted:
            self._due.setdefault(uid, [])
        collect_at = 0.0
        while True:
            if self._due:
                await self._settle(channel, next(iter(self._due)))
            else:
                self._news.clear()
                await wait_for_event(self._news, collect_at - time.monotonic())
            if time.monotonic() >= collect_at:
                await self._collect(channel, Collect())
                collect_at = time.monotonic() + _COLLECT_SECONDS

    async def _settle(self, channel: socket.socket, uid: str) -> None:
        waiters = self._due.pop(uid)
        try:
            problem = await self._tell(channel, uid)
        except BaseException:
            self._due.setdefault(uid, []).extend(waiters)
            raise
        for waiter in waiters:
            if problem and not waiter.done():
                waiter.set_exception(EgressError(f"cannot connect the box to the relay: {problem}"))
            elif not waiter.done():
                waiter.set_result(None)

    async def _tell(self, channel: socket.socket, uid: str) -> str | None:
        """Bring the worker up to date on one box. Returns what stood in the way, if anything."""
        if not (wanted := self._wanted.get(uid)):
            await self._collect(channel, Remove(uid=uid))
            self._served.pop(uid, None)
            return None
        with ExitStack() as opened:
            descriptors: Sequence[int] = ()
            if former := next((name for name, each in self._served.items() if each == wanted.request.namespace), None):
                del self._served[former]
            else:
                try:
                    opened.callback(os.close, vmm := os.dup(wanted.vmm))  # A newer `apply` would close the original.
                    descriptors = await asyncio.to_thread(opened.enter_context, open_attachment(vmm))
                except OSError as error:
                    return str(error)
            _send(channel, wanted.request, descriptors)
        self._served[uid] = wanted.request.namespace
        if problem := (await _receive(channel)).problem:
            del self._served[uid]
        return problem

    async def _collect(self, channel: socket.socket, request: Collect | Remove) -> None:
        for uid, refusals in (await _ask(channel, request)).refusals.items():
            if uid in self._served:
                self._on_refusals(uid, refusals)


async def _ask(channel: socket.socket, body: Configure | Remove | Collect) -> Reply:
    _send(channel, body)
    return await _receive(channel)


def _send(channel: socket.socket, body: Configure | Apply | Remove | Collect, descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [Request(body=body).model_dump_json().encode()], descriptors)


async def _receive(channel: socket.socket) -> Reply:
    async with asyncio.timeout(_ANSWER_SECONDS):
        data = await asyncio.get_running_loop().sock_recv(channel, messages.LONGEST_MESSAGE)
    if not data:
        raise ConnectionResetError("the worker has ended")
    return Reply.model_validate_json(data)
