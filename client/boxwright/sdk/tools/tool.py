"""How a tool is declared.

class Click(BoxArguments):
    x: int = Field(ge=0, description="Pixels from the left edge.")

@tool
async def click(context: Context, arguments: Click) -> Reply:
    '''What the model reads about the tool.'''
    box = await context.box(arguments.box)
    ...
    return ["Clicked.", Picture(png)]
"""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field

from boxwright.sdk.errors import BoxwrightError
from boxwright.sdk.tools.context import Context
from boxwright.sdk.tools.results import Picture

__all__ = ["Arguments", "BoxArguments", "Context", "Picture", "Reply", "Tool", "ToolError", "reading_tool", "tool"]

Reply = str | Picture | Sequence[str | Picture]


class ToolError(BoxwrightError):
    """What a tool raises with a `suggestion`. The SDK's own errors reach the model in the same way."""

    code = "tool_failed"


class Arguments(BaseModel):
    """Keep them flat, and describe each: the schema is all that a model knows of them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BoxArguments(Arguments):
    box: str = Field(min_length=1, description="The box's name.")


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    function: Callable[[Context, Any], Awaitable[Reply]]
    read_only: bool = False


def tool(function: Callable[[Context, A], Awaitable[Reply]]) -> Tool:
    """The function gives the tool its name, its description and, by the annotation of `arguments`, its schema."""
    description = " ".join((inspect.getdoc(function) or "").split())
    return Tool(function.__name__, description, get_type_hints(function)["arguments"], function)


def reading_tool(function: Callable[[Context, A], Awaitable[Reply]]) -> Tool:
    """A tool that changes nothing, and so needs nobody's approval."""
    return replace(tool(function), read_only=True)
