"""The reference page of a schema, in Markdown."""

import json
from collections.abc import Iterator

from boxwright.crds.structural import Schema

_LIMITS = {
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "maxItems": "Up to {} entries.",
    "maxProperties": "Up to {} entries.",
    "maxLength": "Up to {} characters.",
}


def reference_page(title: str, description: str, sections: dict[str, Schema]) -> str:
    lines = [f"# {title}", "", description]
    for heading, schema in sections.items():
        lines += ["", f"## {heading}", "", "| Field | Type | Default | Meaning |", "|---|---|---|---|"]
        lines += _rows(schema, "", {})
        if rules := schema.get("x-kubernetes-validations"):
            notes = dict.fromkeys(_rule_note(rule) for rule in rules)
            lines += ["", "The API server also holds it to these rules:", "", *notes]
    return "\n".join(lines) + "\n"


def _rows(schema: Schema, prefix: str, listed: dict[str, str]) -> Iterator[str]:
    """One row a field, depth first. `listed` maps each set of fields to where it was first spelled out."""
    for name, field in schema["properties"].items():
        path = prefix + name
        inner, inner_path = (field["items"], f"{path}[]") if "items" in field else (field, path)
        first = listed.setdefault(json.dumps(inner["properties"]), inner_path) if "properties" in inner else None
        notes = [field["description"], *_limits(field)]
        if first not in (None, inner_path):
            notes.append(f"Has the fields of `{first}`.")
        default = "required" if name in schema.get("required", []) else _default(field)
        yield f"| `{path}` | {_type(field)} | {default} | {' '.join(notes).replace('|', '&#124;')} |"
        if first == inner_path:
            yield from _rows(inner, f"{inner_path}.", listed)


def _type(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "items" in field:
        return f"list of {_type(field['items'])}"
    if "additionalProperties" in field:
        return f"map of {_type(field['additionalProperties'])}"
    if field.get("format") == "date-time":
        return "time"
    return str(field.get("type", "string or integer"))


def _default(field: Schema) -> str:
    return "" if field.get("default") in (None, "", {}, []) else f"`{json.dumps(field['default'])}`"


def _limits(field: Schema) -> list[str]:
    if field.get("x-kubernetes-int-or-string"):
        return []
    return [text.format(field[keyword]) for keyword, text in _LIMITS.items() if keyword in field]


def _rule_note(rule: dict[str, str]) -> str:
    field = rule.get("fieldPath", "").lstrip(".")
    return f"- `{field}`: {rule['message']}" if field else f"- {rule['message']}"
