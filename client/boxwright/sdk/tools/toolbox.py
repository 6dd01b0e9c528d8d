"""Runs the calls that a model makes."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from boxwright.sdk.aio.client import AsyncClient
from boxwright.sdk.errors import BoxwrightError
from boxwright.sdk.tools.catalog import GROUPS
from boxwright.sdk.tools.context import Context
from boxwright.sdk.tools.results import Picture, ToolResult
from boxwright.sdk.tools.tool import Reply, ToolError


class AsyncToolbox:
    def __init__(self, client: AsyncClient) -> None:
        self.tools = {tool.name: tool for group in GROUPS.values() for tool in group}
        self._context = Context(client)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Whatever the model got wrong, or the box refused, comes back as a result with `is_error`."""
        began = time.monotonic()
        try:
            reply = await self._run(name, arguments)
        except BoxwrightError as error:
            seconds = time.monotonic() - began
            text = f"Error: {error.message}\nSuggestion: {error.suggestion}\nTook {seconds:.2f} s."
            return ToolResult([text], True, seconds)
        return ToolResult([reply] if isinstance(reply, str | Picture) else list(reply), False, time.monotonic() - began)

    async def _run(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        if not (tool := self.tools.get(name)):
            raise ToolError(f"there is no tool {name!r}", suggestion=f"Use one of {', '.join(self.tools)}.")
        try:
            parsed = tool.arguments.model_validate(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolError("; ".join(faults), suggestion="Correct the arguments, and call it again.") from None
        return await tool.function(self._context, parsed)
