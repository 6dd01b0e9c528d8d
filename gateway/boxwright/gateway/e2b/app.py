"""Which requests are E2B's, and who is let in."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.tunnel_urls import PATH_PREFIX
from boxwright.gateway.access.authentication import KeyId
from boxwright.gateway.access.authorization import may_exec
from boxwright.gateway.e2b import creating, filesystem, interpreter, lifetime, processes, sandboxes, secrets, templates
from boxwright.gateway.e2b.call import AnyCall, Routes
from boxwright.gateway.e2b.control import CONTROL, ControlCall
from boxwright.gateway.e2b.ports import SandboxPorts
from boxwright.gateway.e2b.sandbox_call import (
    ACCESS_HEADER,
    ENVD,
    ENVD_PORT,
    INTERPRETER,
    INTERPRETER_PORT,
    TRAFFIC_HEADER,
    SandboxCall,
)
from boxwright.gateway.e2b.signed_urls import SignedUrls
from boxwright.gateway.e2b.template_builds import UPLOAD_PATH, UPLOADS
from boxwright.gateway.e2b.tokens import Purpose, Tokens
from boxwright.gateway.e2b.transfers import FILES
from boxwright.gateway.e2b.volume_files import PATH_START, VOLUME_FILES
from boxwright.gateway.e2b.volumes import uid_in
from boxwright.gateway.failures import explain, unsupported
from boxwright.gateway.services import Services

# These modules fill the tables of routes.
__all__ = ["E2b", "creating", "filesystem", "interpreter", "processes", "sandboxes", "secrets", "templates"]

_KEY_HEADER, _ID_HEADER, _PORT_HEADER = "X-API-Key", "E2b-Sandbox-Id", "E2b-Sandbox-Port"
_SANDBOX_HOST = re.compile("([0-9]{1,5})-([0-9a-z]+)")
_CONTROL_PATH = re.compile("(/v[23])?/(sandboxes|secrets|snapshots|templates|volumes)(/|$)")
_SERVED = {ENVD_PORT: ENVD, INTERPRETER_PORT: INTERPRETER}


class E2b:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._tokens = Tokens(services.signer)
        self._urls = services.tunnels.urls
        self._ports = SandboxPorts(services)
        self._signed_urls = SignedUrls()

    @web.middleware
    async def route(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """A host in the tunnels' domain has the last word, so that no header takes a request off a box's origin."""
        headers, path = request.headers, request.path
        label = self._urls.label_of(headers.get(hdrs.HOST, ""))
        if label and (named := _SANDBOX_HOST.fullmatch(label)):
            return await self._serve(SandboxCall, request, partial(self._to_sandbox, named[2], named[1], True))
        if label not in (None, "api") or (label is None and path.startswith(("/v1/", PATH_PREFIX))):
            return await handler(request)
        if _ID_HEADER in headers:
            port = headers.get(_PORT_HEADER, str(ENVD_PORT))
            return await self._serve(SandboxCall, request, partial(self._to_sandbox, headers[_ID_HEADER], port, False))
        if path == FILES:
            return await self._serve(SandboxCall, request, self._to_signed_url)
        if path.startswith(PATH_START):
            return await self._serve(ControlCall, request, self._to_volume)
        if path.startswith(UPLOAD_PATH):
            return await self._serve(ControlCall, request, self._to_upload)
        if label or _KEY_HEADER in headers or _CONTROL_PATH.match(path):
            return await self._serve(ControlCall, request, self._to_control_plane)
        return await handler(request)

    async def _serve(
        self, kind: type[AnyCall], request: web.Request, serve: Callable[[AnyCall], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        call = kind(request, self._services, self._tokens)
        try:
            return await serve(call)
        except ConnectionError:  # Only the client's can get this far.
            raise web.HTTPBadRequest from None
        except Exception as error:
            return await call.fail(explain(error))

    async def _to_control_plane(self, call: ControlCall) -> web.StreamResponse:
        token = call.request.headers.get(_KEY_HEADER) or call.bearer_token
        with await self._services.gate.admit(token) as call.caller:
            login = call.caller.login
            if not login.key:
                raise unsupported("a ticket in place of an API key", "a sandbox's tokens would end with it")
            call.key, call.namespace = login.key, login.identity.namespace
            return await CONTROL.serve(call)

    async def _to_volume(self, call: ControlCall) -> web.StreamResponse:
        uid = uid_in(call.request.path.removeprefix(PATH_START).partition("/")[0])
        return await self._with_token(call, call.bearer_token, "volume", uid, VOLUME_FILES)

    async def _to_upload(self, call: ControlCall) -> web.StreamResponse:
        id = call.request.path.removeprefix(UPLOAD_PATH)
        return await self._with_token(call, call.request.query.get("token", ""), "upload", id, UPLOADS)

    async def _with_token(
        self, call: ControlCall, token: str, purpose: Purpose, subject: str, routes: Routes[ControlCall]
    ) -> web.StreamResponse:
        if not (subject.isascii() and (key := await self._tokens.key_behind(token, purpose, subject))):
            raise ApiError(Reason.UNAUTHENTICATED, f"the request has no valid token for this {purpose}")
        with await self._services.gate.admit(key) as call.caller:
            call.key, call.namespace = key, call.caller.login.identity.namespace
            return await routes.serve(call)

    async def _to_sandbox(self, id: str, port: str, on_own_origin: bool, call: SandboxCall) -> web.StreamResponse:
        if not (port.isascii() and port.isdigit() and len(port) <= 5 and 0 < int(port) < 1 << 16):
            raise ApiError(Reason.INVALID_ARGUMENT, f"{port!r:.20} is not a port")
        box = await self._services.directory.with_id(id)
        if not box or lifetime.is_gone(box):
            raise ApiError(Reason.BOX_NOT_FOUND, f"there is no sandbox {id!r:.100}")
        call.box, call.namespace, call.port = box, box.namespace, int(port)
        if call.port not in _SERVED:
            return await self._ports.serve(call, on_own_origin=on_own_origin)
        return await self._admitted(call, await self._key_for(call))

    async def _to_signed_url(self, call: SandboxCall) -> web.StreamResponse:
        call.box, key = await self._signed_urls.find(call)
        call.namespace, call.port = call.box.namespace, ENVD_PORT
        return await self._admitted(call, key)

    async def _admitted(self, call: SandboxCall, key: KeyId) -> web.StreamResponse:
        with await self._services.gate.admit(key) as call.caller:
            await call.caller.require(may_exec(call.box.namespace, call.box.name))
            return await _SERVED[call.port].serve(call)

    async def _key_for(self, call: SandboxCall) -> KeyId:
        request = call.request
        if key := await self._tokens.key_behind(request.headers.get(ACCESS_HEADER, ""), "envd", call.box.uid):
            return key
        if call.port == ENVD_PORT and request.path == FILES and "signature" in request.query:
            return await self._signed_urls.key_for(call)
        # The Python interpreter client sends no other token on these routes, which run no code of the caller's.
        if call.port == INTERPRETER_PORT and request.path.startswith("/contexts"):
            key = await self._tokens.key_behind(request.headers.get(TRAFFIC_HEADER, ""), "traffic", call.box.uid)
        if not key:
            raise ApiError(Reason.UNAUTHENTICATED, "the request has no valid access token for this sandbox")
        return key
