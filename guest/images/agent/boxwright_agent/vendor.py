"""What the command lines of all vendors are made to look like."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

Fields = dict[str, Any]


class Vendor(ABC):
    """One run of a command line, which is one turn."""

    program: ClassVar[str]
    package: ClassVar[str]
    key_variable: ClassVar[str]

    def __init__(self, settings: Fields, memory: Fields) -> None:
        self.settings = settings
        self.memory = memory
        """What the next turn needs, such as `session`, the vendor's id of the conversation."""
        self.outcome: Fields | None = None
        """The fields of the `end` event, once the output has them."""

    @abstractmethod
    def arguments(self) -> list[str]: ...

    def environment(self) -> dict[str, str]:
        return {}

    def input(self, prompt: str) -> str:
        return prompt

    @abstractmethod
    def translate(self, line: Fields) -> Iterator[Fields]:
        """The events in one line of output."""


def tool_call(id: str, tool: str, input: Fields) -> Fields:
    return {"kind": "tool_call", "call_id": id, "tool": tool, "input": input}


def tool_result(id: str, text: str, *, failed: bool) -> Fields:
    return {"kind": "tool_result", "call_id": id, "text": text, "failed": failed}


def text_of(content: str | list[Fields] | None) -> str:
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content or () if "text" in part)
