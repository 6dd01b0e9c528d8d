"""Fits long text into a model's context."""

import codecs
import re

from boxwright.sdk.results import Output

TEXT_LIMIT = 16_000
END_BYTES = TEXT_LIMIT // 2

_CUT_CHARACTER = re.compile(rb"[\x80-\xbf]{0,3}")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]{0,64}[ -/]?[@-~]|\x1b\][^\a\x1b]{0,256}(?:\a|\x1b\\)|\r(?=\n)")


def shorten(text: str, rest: str, limit: int = TEXT_LIMIT) -> str:
    """Keep the head and the tail. `rest` is a sentence that says how to get what is between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    note = f"{len(text) - 2 * half} characters are left out. {rest}"
    return f"{text[:half]}\n[{note.strip()}]\n{text[-half:]}"


def decode_start(data: bytes) -> tuple[str, int]:
    """The start of a longer text, without a last character that is cut. Also says how many bytes that is."""
    return codecs.utf_8_decode(data, "replace", False)


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


class Excerpt:
    """The head and tail of the bytes from `start` on, in bounded memory."""

    def __init__(self, start: int = 0) -> None:
        self.start = self.end = start
        self._head = self._tail = b""

    def add(self, data: bytes) -> None:
        room = 0 if self._has_gap else END_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-END_BYTES:]
        self.end += len(data)

    def skip(self, size: int) -> None:
        self._tail = b""
        self.end += size

    def take(self, piece: Output) -> None:
        if piece.lost:
            self.skip(piece.lost)
        self.add(piece.data)

    def text(self, tool: str) -> str:
        """`tool` is the one that reads from an offset."""
        if not self._has_gap:
            return (self._head + self._tail).decode(errors="replace")
        head, head_size = decode_start(self._head)
        tail = _CUT_CHARACTER.sub(b"", self._tail, count=1)
        resume = self.start + head_size
        note = f"{self.end - len(tail) - resume} bytes are left out. To see them, call {tool} with offset={resume}."
        return f"{head}\n[{note}]\n{tail.decode(errors='replace')}"

    @property
    def _has_gap(self) -> bool:
        return self.end - self.start > len(self._head) + len(self._tail)
