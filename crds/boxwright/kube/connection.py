"""JSON to and from the API server.

The official client finds the cluster, logs in and renews tokens. Its generated calls and models are bypassed, since
they convert every body twice.
"""

import copy
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from boxwright.kube.errors import KubeError, UnreachableError, api_error

JSON = "application/json"
REQUEST_SECONDS = 60
_LONGEST_LINE = 2**22  # of a watch, which is one object

# The server reads an apply as YAML. That is a superset of JSON but for these characters, which must be escaped, and
# for surrogate pairs, which must not be used.
_UNPRINTABLE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def _encode(body: Any) -> bytes:
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    return _UNPRINTABLE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode(errors="replace")


class Connection:
    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._tls = RESTClientObject(configuration).ssl_context
        self._session = self.new_session()
        self._watches = self.new_session(limit=0)  # They last, so calls must not queue behind them.
        self._headers: Sequence[tuple[str, str]] = ()
        self._before_write: Callable[[], Awaitable[None]] | None = None
        self.server: str = configuration.host.rstrip("/")

    @classmethod
    async def open(cls, kubeconfig: Path | None) -> Self:
        configuration = Configuration()
        file = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
        try:
            if file:
                await config.load_kube_config(file, client_configuration=configuration, persist_config=False)  # type: ignore[no-untyped-call]
            else:
                config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        except config.ConfigException as error:
            where = f"the kubeconfig {file}" if file else "KUBECONFIG is not set, and this is no pod"
            raise KubeError(f"cannot find the cluster: {where}: {error}") from error
        return cls(configuration)

    async def close(self) -> None:
        await self._session.close()
        await self._watches.close()

    def with_headers(self, headers: Sequence[tuple[str, str]]) -> Self:
        """The same connection, but each `call` also sends these. It needs no closing of its own."""
        other = copy.copy(self)
        other._headers = headers
        return other

    def fenced(self, before_write: Callable[[], Awaitable[None]]) -> Self:
        """The same connection, but each write first awaits this. It needs no closing of its own."""
        other = copy.copy(self)
        other._before_write = before_write
        return other

    def new_session(self, limit: int = 100) -> aiohttp.ClientSession:
        """A session that stays logged in to the API server. The caller closes it."""
        return aiohttp.ClientSession(
            # A TLS handshake costs more than a call, so idle connections are kept almost as long as the server allows.
            connector=aiohttp.TCPConnector(ssl=self._tls, keepalive_timeout=85, limit=limit),
            middlewares=[self._log_in],
            proxy=self._configuration.proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding"],
            headers={"User-Agent": "boxwright"},
            read_bufsize=_LONGEST_LINE,
        )

    async def _log_in(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if token := await self._configuration.get_api_key_with_prefix("BearerToken"):
            request.headers["Authorization"] = token
        request.server_hostname = self._configuration.tls_server_name
        return await send(request)

    async def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Any = None,
        *,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> bytes:
        if self._before_write and method != "GET":
            await self._before_write()
        data = None if body is None else _encode(body)
        headers = [("Content-Type", content_type), ("Accept", accept), *self._headers]
        options = {"params": query, "data": data, "headers": headers}
        async with self._request(self._session, method, path, REQUEST_SECONDS, **options) as response:
            return await response.read()

    @asynccontextmanager
    async def lines(self, path: str, query: Mapping[str, str], seconds: float) -> AsyncIterator[aiohttp.StreamReader]:
        """A streamed answer, which is given up after `seconds` whatever the server does."""
        async with self._request(self._watches, "GET", path, seconds, params=query) as response:
            yield response.content

    @asynccontextmanager
    async def _request(
        self, session: aiohttp.ClientSession, method: str, path: str, seconds: float, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        timeout = aiohttp.ClientTimeout(total=seconds)
        try:
            async with session.request(method, self.server + path, timeout=timeout, **options) as response:
                if not response.ok:
                    is_status = response.content_type == JSON
                    message = (await response.json()).get("message") if is_status else await response.text()
                    raise api_error(response.status, message or f"{method} {path}: {response.reason}")
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise UnreachableError(f"no answer from the API server at {self.server}: {cause}") from error
