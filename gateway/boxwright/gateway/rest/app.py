"""Puts the route table on an aiohttp application."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import hdrs, web
from prometheus_client import Counter, Histogram

from boxwright.api.base import Output
from boxwright.api.errors import ApiError, Reason
from boxwright.api.routes import MCP, ROUTES, Route
from boxwright.api.streams import JSON
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.auditing import Actor, acting_as
from boxwright.gateway.failures import explain, text
from boxwright.gateway.rest import (
    approvals,
    boxes,
    cells,
    executions,
    files,
    images,
    server,
    snapshots,
    ssh,
    tools,
    tunnels,
    volumes,
)
from boxwright.gateway.rest.call import HANDLERS, Call, to_json
from boxwright.gateway.services import Services
from boxwright.monitoring.metrics import SECONDS

# These modules fill HANDLERS.
__all__ = [
    "add_rest_api",
    "approvals",
    "boxes",
    "cells",
    "executions",
    "files",
    "images",
    "server",
    "snapshots",
    "ssh",
    "tools",
    "tunnels",
    "volumes",
]

Admit = Callable[[str, web.Request], Awaitable[tuple[Caller, Actor]]]

_REQUESTS = Counter("boxwright_requests", "Requests to the REST API that were answered.", ["operation", "code"])
_SECONDS = Histogram("boxwright_request_seconds", "How long those took, to their end.", ["operation"], buckets=SECONDS)


def add_rest_api(app: web.Application, services: Services, admit: Admit | None = None) -> None:
    """`admit` tells whom a bearer token stands for, if it is not a key or a ticket."""
    admit = admit or partial(_admit, services)
    for route in ROUTES:
        app.router.add_route(route.method, route.path, partial(_serve_and_count, services, admit, route))
    app.router.add_route(hdrs.METH_ANY, MCP.path, _only_post)
    app.router.add_route(hdrs.METH_ANY, "/v1/{rest:.*}", partial(_serve, services, admit, None))


async def _admit(services: Services, token: str, request: web.Request) -> tuple[Caller, Actor]:
    caller = await services.gate.admit(token)
    return caller, Actor(caller.username, "api", request.remote)


async def _only_post(request: web.Request) -> web.StreamResponse:
    """This status is how an MCP client learns that there is no stream to open, and no session to end."""
    raise web.HTTPMethodNotAllowed(request.method, [hdrs.METH_POST])


async def _serve_and_count(services: Services, admit: Admit, route: Route, request: web.Request) -> web.StreamResponse:
    began = time.monotonic()
    response = await _serve(services, admit, route, request)
    _SECONDS.labels(route.operation).observe(time.monotonic() - began)
    _REQUESTS.labels(route.operation, response.status).inc()
    return response


async def _serve(services: Services, admit: Admit, route: Route | None, request: web.Request) -> web.StreamResponse:
    call = Call(request, services)
    try:
        call.caller, actor = await admit(call.bearer_token, request)
        with call.caller:
            if route is None:
                raise ApiError(Reason.UNSUPPORTED, text(f"there is no route {request.method} {request.path[:200]}"))
            if route.query is None and request.query_string:
                raise ApiError(Reason.INVALID_ARGUMENT, "this route takes no query")
            with acting_as(actor):
                answer = await HANDLERS[route](call)
    except ConnectionError:  # Only the client's can get this far.
        raise web.HTTPBadRequest from None
    except Exception as error:
        return await call.fail(explain(error), route.operation if route else "")
    if isinstance(answer, Output):
        return web.Response(body=to_json(answer), status=route.status, content_type=JSON)
    return web.Response(status=route.status) if answer is None else answer
