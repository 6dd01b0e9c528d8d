"""How a tool is declared: a model of its arguments, and an async function under `tool`. `catalog` lists them."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, from_json, to_json

from boxwright.sdk.tools.context import Context
from boxwright.sdk.tools.results import Picture, Reply, ToolError

__all__ = ["Arguments", "BoxArguments", "Context", "Picture", "Reply", "Tool", "ToolError", "reading_tool", "tool"]

_FAULTS_SHOWN = 10


class Arguments(BaseModel):
    """Keep them flat, and describe each: the schema is all that a model knows of them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class BoxArguments(Arguments):
    box: str = Field(min_length=1, max_length=253, description="The box's name.")


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    function: Callable[[Context, Any], Awaitable[Reply]]
    read_only: bool = False

    @cached_property
    def schema(self) -> dict[str, Any]:
        schema = self.arguments.model_json_schema(schema_generator=_PlainSchema)
        return {key: value for key, value in schema.items() if key not in ("title", "description")}

    def parse(self, given: str | Mapping[str, Any] | None) -> Arguments:
        """`given` is an object or its JSON text. Models write null for what they mean to leave out."""
        try:
            fields = from_json(given or "{}") if isinstance(given, str | None) else from_json(to_json(given))
        except ValueError as error:
            raise self._refusal(f"the arguments are not JSON: {error}") from None
        if not isinstance(fields, dict):
            raise self._refusal("the arguments are not a JSON object")
        try:
            return self.arguments.model_validate({name: value for name, value in fields.items() if value is not None})
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))[:100] or self.name}: {each['msg']}" for each in error.errors())
            raise self._refusal("; ".join([*faults][:_FAULTS_SHOWN])) from None

    def _refusal(self, message: str) -> ToolError:
        required = self.schema.get("required", ())
        names = ", ".join(name + " (required)" * (name in required) for name in self.schema["properties"])
        return ToolError(message, code="invalid_argument", suggestion=f"Call it again. It takes {names or 'nothing'}.")


def tool(function: Callable[[Context, A], Awaitable[Reply]]) -> Tool:
    """The function gives the tool its name, its description and, by the annotation of `arguments`, its schema."""
    description = " ".join((inspect.getdoc(function) or "").split())
    return Tool(function.__name__, description, get_type_hints(function)["arguments"], function)


def reading_tool(function: Callable[[Context, A], Awaitable[Reply]]) -> Tool:
    """A tool that changes nothing, and so needs nobody's approval."""
    return replace(tool(function), read_only=True)


class _PlainSchema(GenerateJsonSchema):
    """Without titles and nulls, which cost tokens in every request and which some vendors refuse."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return {key: value for key, value in super().default_schema(schema).items() if value is not None}
