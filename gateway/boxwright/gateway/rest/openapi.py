"""The OpenAPI document, made from the route table."""

import re
from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from boxwright.api.base import Input, Output
from boxwright.api.boxes import IDEMPOTENCY_KEY
from boxwright.api.errors import ErrorResponse
from boxwright.api.routes import CREATE_BOX, EXEC, ROUTES, Route
from boxwright.api.streams import FRAMES, JSON, End, Gap

Schema = dict[str, Any]

_MODE: JsonSchemaMode = "validation"
_BINARY = {"type": "string", "format": "binary"}
_TEXT = {"type": "string"}


def openapi_document(version: str) -> Schema:
    used = [model for route in ROUTES for model in (route.body, route.answer) if model]
    references, definitions = models_json_schema(
        [(model, _MODE) for model in dict.fromkeys([*used, ErrorResponse, End, Gap])],
        ref_template="#/components/schemas/{model}",
    )
    schemas: dict[Any, Schema] = {model: reference for (model, _), reference in references.items()}
    paths: dict[str, Schema] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Boxwright", "version": version},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": definitions["$defs"],
        },
    }


def _operation(route: Route, schemas: dict[type[Input | Output], Schema]) -> Schema:
    success: Schema = {"description": "Success"}
    if route.status != 204:
        schema = schemas[route.answer] if route.answer else {} if route.gives == JSON else _BINARY
        success["content"] = {route.gives: {"schema": schema}}
    failure = {"description": "Failure", "content": {JSON: {"schema": schemas[ErrorResponse]}}}
    operation: Schema = {
        "operationId": route.operation,
        "summary": route.summary,
        "x-repeatable": route.repeatable,
        "parameters": _parameters(route),
        "responses": {str(route.status): success, "default": failure},
    }
    if route.body or route.takes != JSON:
        operation["requestBody"] = {
            "content": {route.takes: {"schema": schemas[route.body] if route.body else _BINARY}}
        }
    if route is EXEC:
        operation["responses"]["200"] = {"description": "Its output", "content": {FRAMES: {"schema": _BINARY}}}
    return operation


def _parameters(route: Route) -> list[Schema]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": _TEXT} for name in re.findall(r"{(\w+)}", route.path)
    ]
    if route.query:
        query = route.query.model_json_schema()
        parameters += [
            {"name": name, "in": "query", "required": name in query.get("required", ()), "schema": schema}
            for name, schema in query["properties"].items()
        ]
    if route is CREATE_BOX:
        parameters.append({"name": IDEMPOTENCY_KEY, "in": "header", "schema": _TEXT})
    return parameters
