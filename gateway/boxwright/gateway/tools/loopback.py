"""Lets the tools, which are built on the SDK, call this gateway's REST API for a caller.

Each of their requests is thereby checked and audited like any other. The port is on loopback, and takes no key or
ticket: only a pass, which stands for one request to a tool and ends with it.
"""

import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.auditing import Actor
from boxwright.sdk.aio.client import AsyncClient


class Loopback:
    def __init__(self) -> None:
        self._passes: dict[str, tuple[Caller, Actor]] = {}
        self._url = ""

    @asynccontextmanager
    async def serving(self, app: web.Application) -> AsyncIterator[None]:
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=socket.SOMAXCONN).start()
            self._url = f"http://127.0.0.1:{runner.addresses[0][1]}"
            yield
        finally:
            await runner.cleanup()

    @asynccontextmanager
    async def client(self, caller: Caller, actor: Actor, namespace: str) -> AsyncIterator[AsyncClient]:
        token = secrets.token_urlsafe()
        self._passes[token] = caller, actor
        try:
            async with AsyncClient(url=self._url, api_key=token, namespace=namespace) as client:
                yield client
        finally:
            del self._passes[token]

    async def admit(self, token: str, _: web.Request) -> tuple[Caller, Actor]:
        if token not in self._passes:
            raise ApiError(Reason.UNAUTHENTICATED, "this port serves only the gateway's own tools")
        caller, actor = self._passes[token]
        return caller.again(), actor
