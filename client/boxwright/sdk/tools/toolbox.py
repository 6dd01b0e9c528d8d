"""Offers the tools to a model, and runs the calls that it makes."""

import logging
import secrets
import time
from collections.abc import Mapping
from typing import Any, Self

from boxwright.api.tools import Format, Policy
from boxwright.sdk.aio.client import AsyncClient
from boxwright.sdk.errors import BoxwrightError, InternalError, InvalidArgumentError
from boxwright.sdk.tools.catalog import GROUPS
from boxwright.sdk.tools.context import Context
from boxwright.sdk.tools.formats import dialect
from boxwright.sdk.tools.held import under_approval
from boxwright.sdk.tools.results import ToolError, ToolResult
from boxwright.sdk.tools.tool import Tool

log = logging.getLogger(__name__)

Given = str | Mapping[str, Any] | None

CALLS_PER_REPLY = 64  # Their results, pictures included, are all held at once.


class AsyncToolbox:
    """Unless the policy names a scope, it has one of its own, and leaving `with` deletes all that the model made."""

    def __init__(self, client: AsyncClient, policy: Policy | None = None) -> None:
        policy = policy or Policy()
        groups = list(GROUPS) if policy.groups is None else policy.groups
        if unknown := [name for name in groups if name not in GROUPS]:
            message = f"there is no group {unknown[0]!r:.100}, only {', '.join(GROUPS)}"
            raise InvalidArgumentError(message, operation="tools")
        offered = [tool for name in groups for tool in GROUPS[name]]
        self.tools = {tool.name: tool for tool in (under_approval(offered) if policy.approve else offered)}
        self.scope = policy.scope or secrets.token_hex(8)
        self._is_private = not policy.scope
        self._context = Context(client, policy.model_copy(update={"scope": self.scope}))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._is_private:
            await self._context.delete_all()

    def definitions(self, format: Format) -> list[Any]:
        """For the `tools` of a request to the model."""
        return [*map(dialect(format).define, self.tools.values())]

    async def execute(self, format: Format, reply: object) -> list[Any]:
        """Run the calls in a model's reply, in order. Gives the messages to append, and none if it made no call."""
        calls = dialect(format).calls_in(reply)
        results = [(call.id, await self.call(call.name, call.arguments)) for call in calls[:CALLS_PER_REPLY]]
        message = f"only the first {CALLS_PER_REPLY} calls of a reply are run"
        refusal = ToolResult.of_error(ToolError(message, code="resource_exhausted", suggestion="Call it again."), 0)
        return dialect(format).answer([*results, *((call.id, refusal) for call in calls[CALLS_PER_REPLY:])])

    async def call(self, name: str, arguments: Given = None) -> ToolResult:
        """Whatever the model got wrong, or the box refused, comes back as a result with `is_error`."""
        began = time.monotonic()
        try:
            tool = self._find(name)
            return ToolResult.of(await tool.function(self._context, tool.parse(arguments)), time.monotonic() - began)
        except BoxwrightError as error:
            return ToolResult.of_error(error, time.monotonic() - began)
        except Exception:  # The model must hear of every call, or its conversation cannot go on.
            log.exception("The tool %s failed", name)
            failure = InternalError(f"{name} failed unexpectedly", suggestion="Try another way, and tell the user.")
            return ToolResult.of_error(failure, time.monotonic() - began)

    def _find(self, name: str) -> Tool:
        if name not in self.tools:
            suggestion = f"Use one of {', '.join(self.tools)}."
            raise ToolError(f"there is no tool {name!r:.100}", code="unknown_tool", suggestion=suggestion)
        return self.tools[name]
