"""What a model gets back from a tool."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Picture:
    data: bytes = field(repr=False)
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"] = "image/png"


@dataclass(frozen=True)
class ToolResult:
    content: list[str | Picture]
    is_error: bool
    seconds: float

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.content if isinstance(part, str))

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.content if isinstance(part, Picture)]
