"""A page as text, from what it offers to a screen reader. So what is hidden is left out, and no script runs."""

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

Node = dict[str, Any]

_TEXT = {"StaticText", "LineBreak"}
_PHRASES = {"strong", "emphasis", "code", "mark", "time", "Abbr"}
_PLAIN = {"generic", "none", "paragraph", "LabelText", "RootWebArea", "MenuListPopup", "rowgroup"}  # They only arrange.
_CONTROLS = {"button", "link", "checkbox", "radio", "tab", "menuitem", "switch", "option"}  # Focusable or not.
_STATES = ("checked", "pressed", "selected", "expanded", "disabled", "required")
_DEEPEST_INDENT = 20


def frames_in(nodes: list[Node]) -> list[int]:
    return [node["backendDOMNodeId"] for node in nodes if _value(node, "role") == "Iframe" and not node["ignored"]]


def outline(nodes: list[Node], frames: dict[int, str], ref_of: Callable[[int], int]) -> str:
    """`frames` has the outline of each frame, by its element."""
    return "\n".join(_lines(nodes, frames, ref_of))


def _lines(nodes: list[Node], frames: dict[int, str], ref_of: Callable[[int], int]) -> Iterator[str]:
    by_id = {node["nodeId"]: node for node in nodes}
    stack: list[tuple[Node | str, int, str]] = [(node, 0, "") for node in nodes[:1]]
    while stack:  # A page may nest deeper than Python recurses.
        node, depth, said = stack.pop()
        indent = "  " * min(depth, _DEEPEST_INDENT)
        if isinstance(node, str):
            if node.strip() not in said:
                yield from (indent + line.rstrip() for line in node.splitlines() if line.strip())
            continue
        role, element = _value(node, "role"), node.get("backendDOMNodeId", 0)
        properties = {each["name"]: each["value"].get("value") for each in node.get("properties", ())}
        is_control = element and (properties.get("focusable") or role in _CONTROLS) and role != "RootWebArea"
        if not node["ignored"] and (is_control or role not in _PLAIN):
            yield indent + _describe(node, properties, ref_of(element) if is_control else None)
            depth, said = depth + 1, f"{_value(node, 'name')}\n{_value(node, 'value')}"
        if element in frames:
            yield from (f"{indent}  {line}" for line in frames[element].splitlines())
        parts: list[Node | str] = []
        for is_text, group in itertools.groupby(_children(node, by_id), lambda child: _value(child, "role") in _TEXT):
            run = list(group)
            parts += ["".join(_value(child, "name") for child in run)] if is_text else run
        stack += [(part, depth, said) for part in reversed(parts)]


def _children(node: Node, by_id: dict[str, Node]) -> Iterator[Node]:
    """With the text of a phrase in place of the phrase, so that a sentence stays on one line."""
    stack = node.get("childIds", [])[::-1]
    while stack:
        if child := by_id.get(stack.pop()):
            if _value(child, "role") in _PHRASES:
                stack += child.get("childIds", [])[::-1]
            elif _value(child, "role") != "ListMarker":
                yield child


def _describe(node: Node, properties: dict[str, Any], ref: int | None) -> str:
    name, value = _value(node, "name").strip(), _value(node, "value")
    parts = [f"[{ref}]" if ref else "-", _value(node, "role"), name and _quoted(name), value and f"= {_quoted(value)}"]
    parts += [f"({state})" for state in _STATES if properties.get(state) in (True, "true")]
    if _value(node, "role") == "link":
        parts.append(properties.get("url", "")[:200])
    return " ".join(filter(None, parts))


def _value(node: Node, field: str) -> str:
    return str(node.get(field, {}).get("value", ""))


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
