"""The CustomResourceDefinition of a kind."""

from typing import Any

from boxwright.crds.resource import GROUP, VERSION, Column, Resource
from boxwright.crds.structural import Schema, structural_schema

_READY = Column("Ready", '.status.conditions[?(@.type=="Ready")].status')
_AGE = Column("Age", ".metadata.creationTimestamp", "date")


def schema_of(kind: type[Resource]) -> Schema:
    schema = structural_schema(kind, skip=("metadata",))
    fields = schema["properties"]
    # Defaults apply only inside an object that is there. That of observedGeneration keeps GitOps tools from taking a
    # new object for a healthy one.
    for part in {"spec", "status"}.intersection(fields).difference(schema.get("required", [])):
        inner = fields[part]["properties"]
        fields[part]["default"] = {name: field["default"] for name, field in inner.items() if "default" in field}
    envelope = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}}
    return schema | {"properties": envelope | fields}


def definition_of(kind: type[Resource]) -> dict[str, Any]:
    reconciled = "status" in kind.model_fields  # The others are plain records, such as an ApiKey.
    columns = sorted((*[_READY] * reconciled, *kind.columns, _AGE), key=lambda column: column.wide)
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        **({"subresources": {"status": {}}} if reconciled else {}),
        "selectableFields": [{"jsonPath": path} for path in kind.selectable],
        "additionalPrinterColumns": [
            {"name": column.name, "type": column.type, "jsonPath": column.path, "priority": int(column.wide)}
            for column in columns
        ],
        "schema": {"openAPIV3Schema": schema_of(kind)},
    }
    names = {
        "kind": kind.kind,
        "plural": kind.plural,
        "singular": kind.kind.lower(),
        "shortNames": list(kind.short_names),
        "categories": ["boxwright"] if reconciled else [],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": _filled(names), "versions": [_filled(version)]},
    }


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops empty lists, as the API server does, so that GitOps tools see no drift."""
    return {name: value for name, value in fields.items() if value != []}
