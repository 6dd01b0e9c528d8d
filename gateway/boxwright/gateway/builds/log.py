"""A build's output, by lines. It is a file in the builder, and afterwards the end of it is in the Image's status."""

import re
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.builds.builder import LOG
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.codec import Reply, Request
from boxwright.protocol.errors import GuestError

_WINDOW = 64 << 10
_LONGEST_LINE = 2000
_LONGEST_STEP = 500
_KEPT_CHARACTERS, _LINE_COST = 16 << 10, 4
_STEP = re.compile(r"(\[\d+/\d+\] )?STEP \d+(/\d+)?: ")
_REPEATED = re.compile(r'^Error: (building at STEP ".*": )?')


class Place(NamedTuple):
    line: int = 0
    byte: int = 0


async def read_lines(guest: Guest, place: Place) -> tuple[list[str], Place]:
    """Some of the whole lines from there on, if there are any, and the place after them."""
    if place.byte > limits.BUILD_LOG_BYTES:
        raise ApiError(Reason.TOO_LARGE, f"the build has printed over {limits.BUILD_LOG_BYTES >> 20} MiB")
    window = bytearray()
    try:
        async with aclosing(
            content_of(guest, messages.ReadFile(path=LOG, offset=place.byte, length=_WINDOW))
        ) as pieces:
            async for piece in pieces:
                window += piece
                if len(window) > _WINDOW:
                    raise guest.fault("it sends more of a file than was asked for")
    except GuestError as error:
        if error.code != "ENOENT":
            raise
    end = window.rfind(b"\n") + 1 or (_WINDOW if len(window) == _WINDOW else 0)
    lines = bytes(window[:end]).removesuffix(b"\n").split(b"\n") if end else []
    return list(map(_as_shown, lines)), Place(place.line + len(lines), place.byte + end)


async def content_of(guest: Guest, request: Request[Reply]) -> AsyncGenerator[bytes]:
    async with aclosing(guest.batches(request)) as batches:
        async for batch in batches:
            if data := b"".join(item.data for item in batch if isinstance(item, Chunk)):
                yield data


def _as_shown(line: bytes) -> str:
    """A progress bar leaves only its last state."""
    return line.rstrip(b"\r").rpartition(b"\r")[2][:_LONGEST_LINE].decode(errors="replace")


class Summary:
    """What the status will say of the log, in bounded memory."""

    def __init__(self) -> None:
        self.place = Place()
        self.step = ""
        self.tail: deque[str] = deque()
        self._size = 0

    async def catch_up(self, guest: Guest) -> None:
        while True:
            lines, self.place = await read_lines(guest, self.place)
            if not lines:
                return
            for line in lines:
                self.note(line)

    def note(self, line: str) -> None:
        if _STEP.match(line):
            self.step = line[:_LONGEST_STEP]
        self.tail.append(line)
        self._size += len(line) + _LINE_COST
        while self._size > _KEPT_CHARACTERS:
            self._size -= len(self.tail.popleft()) + _LINE_COST

    @property
    def complaint(self) -> str:
        """buildah's last words, less the step that they repeat."""
        last = next((line for line in reversed(self.tail) if line.startswith("Error: ")), "".join([*self.tail][-1:]))
        return _REPEATED.sub("", last)[-_LONGEST_STEP:]
