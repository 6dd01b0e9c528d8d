"""Annotations that say what pydantic cannot: CEL rules and list keys. Only the API server enforces them."""

from dataclasses import dataclass

from pydantic import GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema


@dataclass(frozen=True)
class Rule:
    """A CEL rule. Put it in a field's `Annotated[...]`, or in a model's `rules` if it spans fields."""

    expression: str
    message: str
    field_path: str | None = None  # the field to blame, such as ".resources.disk"

    def add_to(self, schema: JsonSchemaValue) -> JsonSchemaValue:
        entry = {"rule": self.expression, "message": self.message}
        if self.field_path:
            entry["fieldPath"] = self.field_path
        return schema | {"x-kubernetes-validations": [*schema.get("x-kubernetes-validations", []), entry]}

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return self.add_to(handler(core))


@dataclass(frozen=True)
class KeyedBy:
    """Marks a list whose entries are told apart, and merged, by one field."""

    key: str

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return handler(core) | {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [self.key]}


def exactly_one(*fields: str) -> Rule:
    present = " + ".join(f"(has(self.{field}) ? 1 : 0)" for field in fields)
    return Rule(f"{present} == 1", f"set exactly one of {', '.join(fields)}")


def immutable(field: str, message: str) -> Rule:
    """A rule for the parent model, since one on the field itself is dodged by removing the field."""
    new, old = f"self.{field}", f"oldSelf.{field}"
    return Rule(f"has({old}) ? has({new}) && {new} == {old} : !has({new})", message, f".{field}")


def set_once(field: str) -> Rule:
    new, old = f"self.{field}", f"oldSelf.{field}"
    return Rule(f"!has({old}) || has({new}) && {new} == {old}", "cannot change once it is set", f".{field}")
