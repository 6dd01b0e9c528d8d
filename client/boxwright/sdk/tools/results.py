"""What a model gets back from a tool."""

import base64
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from boxwright.sdk.errors import BoxwrightError
from boxwright.sdk.tools.shortening import TEXT_LIMIT, shorten

MediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]

# A vendor refuses the whole conversation over one picture that is larger.
PICTURE_BYTES = 3_750_000
_PICTURE_SIDE = 8000
_PICTURES = 8
_RESULT_LIMIT = 4 * TEXT_LIMIT
_SIGNATURES: dict[MediaType, bytes] = {
    "image/png": rb"\x89PNG\r\n\x1a\n.{4}IHDR.{8}",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}


class ToolError(BoxwrightError):
    """What a tool raises with a `suggestion`. The SDK's own errors reach the model in the same way."""

    code, suggestion = "tool_failed", "Check the arguments and the state of the box, and try again."


@dataclass(frozen=True)
class Picture:
    data: bytes = field(repr=False)
    media_type: MediaType = "image/png"

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()


Reply = str | Picture | Sequence[str | Picture]


@dataclass(frozen=True)
class ToolResult:
    content: list[str | Picture]
    is_error: bool
    seconds: float

    @classmethod
    def of(cls, reply: Reply, seconds: float) -> Self:
        """Whatever a box put into the reply, the result is one that every vendor takes."""
        parts = [reply] if isinstance(reply, str | Picture) else reply
        pictures = [_checked(part) for part in parts if isinstance(part, Picture)]
        if len(pictures) > _PICTURES:
            pictures[_PICTURES:] = [f"[{len(pictures) - _PICTURES} more pictures are left out.]"]
        text = "\n".join(part for part in (*parts, *pictures) if part and isinstance(part, str))
        shown = [part for part in pictures if isinstance(part, Picture)]
        return cls([_sendable(text), *shown] if text.strip() else [*shown] or ["(nothing)"], False, seconds)

    @classmethod
    def of_error(cls, error: BoxwrightError, seconds: float) -> Self:
        message = shorten(error.message, "", TEXT_LIMIT // 4)
        lines = f"Error ({error.code}): {message}", f"Suggestion: {error.suggestion or ToolError.suggestion}"
        return cls([_sendable("\n".join([*lines, f"Took {seconds:.2f} s."]))], True, seconds)

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.content if isinstance(part, str))

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.content if isinstance(part, Picture)]


def media_type_of(data: bytes) -> MediaType | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, data, re.DOTALL)), None)


def _checked(picture: Picture) -> Picture | str:
    if not (kind := media_type_of(picture.data)):
        return "[A picture is left out, since it is not PNG, JPEG, GIF or WebP.]"
    sides = struct.unpack_from(">II", picture.data, 16) if kind == "image/png" else (0,)
    if len(picture.data) > PICTURE_BYTES or max(sides) > _PICTURE_SIDE:
        return f"[A picture is left out. Make it at most {PICTURE_BYTES} bytes, and {_PICTURE_SIDE} pixels a side.]"
    return Picture(picture.data, kind)


def _sendable(text: str) -> str:
    """JSON cannot carry a lone surrogate."""
    return shorten(text, "Ask for less at a time.", _RESULT_LIMIT).encode(errors="replace").decode()
