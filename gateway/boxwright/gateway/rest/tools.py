"""Routes of the tools for models."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from boxwright.api import routes
from boxwright.api import tools as api
from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.auditing import current_actor
from boxwright.gateway.failures import text
from boxwright.gateway.rest.call import Call, handles
from boxwright.sdk.errors import InvalidArgumentError
from boxwright.sdk.tools import AsyncToolbox, Picture

_mcp_has_loaded = asyncio.Event()


@handles(routes.LIST_TOOLS)
async def list_tools(call: Call) -> api.ToolList:
    query = call.query(api.FormatPolicy)
    async with _toolbox(call, query, "tools") as toolbox:
        return api.ToolList(tools=toolbox.definitions(query.format))


@handles(routes.EXECUTE_TOOLS)
async def execute_tools(call: Call) -> api.ToolMessages:
    query, body = call.query(api.FormatPolicy), await call.body(api.ExecuteTools)
    async with _toolbox(call, query, "tools") as toolbox:
        return api.ToolMessages(messages=await toolbox.execute(query.format, body.reply))


@handles(routes.CALL_TOOL)
async def call_tool(call: Call) -> api.ToolAnswer:
    query, body = call.query(api.Policy), await call.body(api.CallTool)
    async with _toolbox(call, query, "tools") as toolbox:
        result = await toolbox.call(call.parts["tool"], body.arguments)
    return api.ToolAnswer(content=[*map(_part, result.content)], is_error=result.is_error, seconds=result.seconds)


@handles(routes.MCP)
async def mcp(call: Call) -> web.Response:
    if not _mcp_has_loaded.is_set():  # It is large and slow to load, and many gateways never need it.
        await asyncio.to_thread(importlib.import_module, "boxwright.gateway.tools.mcp_http")
        _mcp_has_loaded.set()
    from boxwright.gateway.tools.mcp_http import answer

    query, body = call.query(api.Policy), await call.raw_body()
    async with _toolbox(call, query, "mcp") as toolbox:
        return await answer(call.request, bytes(body), toolbox)


@asynccontextmanager
async def _toolbox(call: Call, policy: api.Policy, via: str) -> AsyncIterator[AsyncToolbox]:
    policy.scope = policy.scope or api.DEFAULT_SCOPE
    async with call.services.loopback.client(call.caller, current_actor()._replace(via=via), call.namespace) as client:
        try:
            yield AsyncToolbox(client, policy)
        except InvalidArgumentError as error:
            raise ApiError(Reason.INVALID_ARGUMENT, text(error.message)) from None


def _part(part: str | Picture) -> api.ToolPart:
    if isinstance(part, str):
        return api.ToolPart(type="text", text=part)
    return api.ToolPart(type="image", data=part.base64, media_type=part.media_type)
