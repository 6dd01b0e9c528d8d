"""Tools, their calls and their results, as each vendor's API spells them. No I/O happens here."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from boxwright.api.tools import Format
from boxwright.sdk.errors import InvalidArgumentError
from boxwright.sdk.tools.results import Picture, ToolResult
from boxwright.sdk.tools.tool import Tool

Json = dict[str, Any]
Results = Sequence[tuple[str, ToolResult]]  # By the id of the call.


class Call(NamedTuple):
    id: str
    name: str
    arguments: Any


@dataclass(frozen=True)
class Dialect:
    define: Callable[[Tool], Json]
    find_calls: Callable[[Any], Iterator[Call]]
    answer: Callable[[Results], list[Json]]
    takes: str

    def calls_in(self, reply: object) -> list[Call]:
        """`reply` is an object of the vendor's client, or its JSON. The wrong one must not pass for "no calls"."""
        try:
            calls = list(self.find_calls(_plain(reply)))
            if all(isinstance(call.id, str) and isinstance(call.name, str) for call in calls):
                return calls
        except (AttributeError, LookupError, TypeError):
            pass
        raise InvalidArgumentError(f"the reply is not {self.takes}", operation="executeTools")


def dialect(format: Format) -> Dialect:
    if format not in _DIALECTS:
        raise InvalidArgumentError(f"there is no format {format!r}, only {', '.join(_DIALECTS)}", operation="tools")
    return _DIALECTS[format]


def _plain(reply: object) -> Any:
    if isinstance(reply, BaseModel):
        return reply.model_dump(warnings=False)
    return [_plain(each) for each in reply] if isinstance(reply, list) else reply


def _function(tool: Tool, schema_key: str = "parameters") -> Json:
    return {"name": tool.name, "description": tool.description, schema_key: copy.deepcopy(tool.schema)}


def _url(picture: Picture) -> str:
    return f"data:{picture.media_type};base64,{picture.base64}"


def _chat_calls(message: Any) -> Iterator[Call]:
    if message["role"] != "assistant" or message.get("type") == "message":
        raise TypeError
    for call in message.get("tool_calls") or ():
        yield Call(call["id"], call["function"]["name"], call["function"].get("arguments"))


def _chat_answer(results: Results) -> list[Json]:
    """A tool's message can hold only text, and nothing may come between two of them. So pictures follow the last."""
    messages: list[Json] = []
    pictures: list[Json] = []
    for id, result in results:
        messages.append({"role": "tool", "tool_call_id": id, "content": result.text or "The picture follows."})
        for picture in result.pictures:
            pictures.append({"type": "text", "text": f"A picture from the tool call {id}:"})
            pictures.append({"type": "image_url", "image_url": {"url": _url(picture)}})
    return [*messages, {"role": "user", "content": pictures}] if pictures else messages


def _responses_calls(response: Any) -> Iterator[Call]:
    for item in response if isinstance(response, list) else response["output"]:
        if item["type"] == "function_call":
            yield Call(item["call_id"], item["name"], item.get("arguments"))


def _responses_answer(results: Results) -> list[Json]:
    def part(given: str | Picture) -> Json:
        if isinstance(given, str):
            return {"type": "input_text", "text": given}
        return {"type": "input_image", "image_url": _url(given)}

    return [
        {"type": "function_call_output", "call_id": id, "output": [*map(part, result.content)]}
        for id, result in results
    ]


def _anthropic_calls(message: Any) -> Iterator[Call]:
    for block in message if isinstance(message, list) else message["content"]:
        if block["type"] == "tool_use":
            yield Call(block["id"], block["name"], block.get("input"))


def _anthropic_answer(results: Results) -> list[Json]:
    def part(given: str | Picture) -> Json:
        if isinstance(given, str):
            return {"type": "text", "text": given}
        return {"type": "image", "source": {"type": "base64", "media_type": given.media_type, "data": given.base64}}

    blocks = [
        {"type": "tool_result", "tool_use_id": id, "content": [*map(part, result.content)], "is_error": result.is_error}
        for id, result in results
    ]
    return [{"role": "user", "content": blocks}] if blocks else []


_DIALECTS: dict[Format, Dialect] = {
    "openai": Dialect(
        lambda tool: {"type": "function", "function": _function(tool)},
        _chat_calls,
        _chat_answer,
        "a chat completion's `choices[0].message`",
    ),
    # Strict schemas, which are this API's default, would make every argument required.
    "openai-responses": Dialect(
        lambda tool: {"type": "function", **_function(tool), "strict": False},
        _responses_calls,
        _responses_answer,
        "a response, or its `output`",
    ),
    "anthropic": Dialect(
        lambda tool: _function(tool, "input_schema"), _anthropic_calls, _anthropic_answer, "a message, or its `content`"
    ),
}
