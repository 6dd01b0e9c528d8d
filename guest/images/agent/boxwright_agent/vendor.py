"""What the command lines of all vendors are made to look like."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

Fields = dict[str, Any]


class Vendor(ABC):
    """One run of a command line, which is one turn."""

    program: ClassVar[str]
    package: ClassVar[str]
    key_variable: ClassVar[str]
    home_variable: ClassVar[str]
    transcripts: ClassVar[str]
    """A pattern for the file in its home that has a session."""

    def __init__(self, settings: Fields, memory: Fields) -> None:
        self.settings = settings
        self.memory = memory
        """What the next turn needs, such as `session`, the vendor's id of the conversation."""
        self.outcome: Fields | None = None
        """The fields of the `end` event, once the output has them."""

    @classmethod
    def home(cls) -> Path:
        return Path(os.environ.get(cls.home_variable) or Path.home() / f".{cls.program}")

    @property
    def saved_session(self) -> str | None:
        """A first turn that is cut short may have named a session without saving it."""
        session = self.memory.get("session")
        transcripts = self.home().glob(self.transcripts.format(session)) if session else ()
        return session if any(map(self.can_resume, transcripts)) else None

    def can_resume(self, transcript: Path) -> bool:
        return transcript.stat().st_size > 0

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
