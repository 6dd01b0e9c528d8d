"""Bodies and queries about the tools for models."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from boxwright.api.base import Input, Output

Format = Literal["openai", "openai-responses", "anthropic"]
DEFAULT_SCOPE = "default"
MAX_BOXES = 32


def _split(given: object) -> object:
    return [name for name in given.split(",") if name] if isinstance(given, str) else given


def _parsed(given: object) -> object:
    return from_json(given) if isinstance(given, str) else given


Names = Annotated[list[str], BeforeValidator(_split)]
Scope = Annotated[str, Field(pattern=r"^[A-Za-z0-9]([-._A-Za-z0-9]{0,61}[A-Za-z0-9])?$")]


class Policy(Input):
    """What a person lets a model do, within their own rights. In a query, lists have commas and `spec` is JSON."""

    groups: Names | None = Field(None, description="The groups of tools to offer. All, unless given.")
    scope: Scope | None = Field(None, description="Labels what the model makes. It sees only what has this label.")
    boxes: Names = Field(default_factory=list, description="Other boxes that it may use, but not delete.")
    all_boxes: bool = Field(False, description="Let it use and delete every box and snapshot of the namespace.")
    public_ports: bool = Field(False, description="Let it expose a port to anyone.")
    approve: bool = Field(False, description="Hold its commands and code until a person approves them.")
    max_boxes: int = Field(MAX_BOXES, ge=0, description="How many boxes the scope may hold, and how many snapshots.")
    spec: Annotated[dict[str, Any], BeforeValidator(_parsed)] = Field(
        default_factory=dict, description="Fields for the spec of each box that it creates, which it cannot override."
    )


class FormatPolicy(Policy):
    format: Format = Field(description="`openai` is for Chat Completions.")


class ToolList(Output):
    tools: list[dict[str, Any]] = Field(description="For the `tools` of a request to the model.")


class ExecuteTools(Input):
    reply: dict[str, Any] | list[dict[str, Any]] = Field(
        description="The model's message as it came, or for `openai-responses` the response."
    )


class ToolMessages(Output):
    messages: list[dict[str, Any]] = Field(description="To append to the conversation. None if no tool was called.")


class CallTool(Input):
    arguments: Any = Field(default_factory=dict, description="An object, or its JSON text.")


class ToolPart(Output):
    type: Literal["text", "image"]
    text: str | None = None
    data: str | None = Field(None, description="An image, in base64.")
    media_type: str | None = None


class ToolAnswer(Output):
    content: list[ToolPart]
    is_error: bool
    seconds: float
