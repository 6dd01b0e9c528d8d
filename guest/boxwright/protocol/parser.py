"""Turns what a guest sends into messages and content, however the bytes are cut up. No I/O happens here."""

from collections import deque
from typing import NamedTuple

from boxwright.protocol.codec import Message, decode
from boxwright.protocol.frames import HEADER_SIZE, Kind, parse_header

# Rough seconds of CPU time.
BUDGET = 0.002  # for one call of `parse`
_FRAME_COST = 3e-6
_MESSAGE_BYTE_COST = 3e-8

_SMALL_PIECE = 4096


class Chunk(NamedTuple):
    """A frame's content, or as much of it as has arrived. It is never empty."""

    kind: Kind
    data: memoryview


class Parser:
    """Content is passed on uncopied."""

    def __init__(self) -> None:
        self.backlog = 0  # Bytes fed and not yet parsed.
        self.cost = 0.0  # Of the last `parse`.
        self._pieces: deque[memoryview] = deque()
        self._kind: Kind | None = None  # Of the frame that has begun.
        self._missing = HEADER_SIZE  # Of that frame's payload, or else of the next header.
        self._held = bytearray()  # The beginning of a header or a message.

    @property
    def at_rest(self) -> bool:
        return self._kind is None and not self._held and not self.backlog

    @property
    def due(self) -> int:
        """What has yet to be parsed of the frame that has begun. A guest sends a frame whole, so that is on its way."""
        return 0 if self._kind is None else self._missing

    def feed(self, data: bytes) -> None:
        self.backlog += len(data)
        # Tiny pieces are joined, or a trickle would take far more memory than the backlog says.
        if self._pieces and len(self._pieces[-1]) + len(data) <= _SMALL_PIECE:
            data = bytes(self._pieces.pop()) + data
        self._pieces.append(memoryview(data))

    def parse(self) -> list[Chunk | Message]:
        """Goes through the backlog, or as much as BUDGET allows. After a ProtocolError it is of no further use."""
        items: list[Chunk | Message] = []
        pieces, self.cost = self._pieces, 0.0
        while pieces and self.cost < BUDGET:
            piece = pieces.popleft()
            if (size := len(piece)) > self._missing:
                size = self._missing
                pieces.appendleft(piece[size:])
                piece = piece[:size]
            self.backlog -= size
            self._missing -= size
            if self._kind is None or self._kind is Kind.MESSAGE:
                self._held += piece
            elif size:
                items.append(Chunk(self._kind, piece))
            if self._kind is None and not self._missing:
                self._kind, self._missing = parse_header(bytes(self._held))
                self._held.clear()
            if not self._missing:
                if self._kind is Kind.MESSAGE:
                    items.append(decode(bytes(self._held)))
                self.cost += _FRAME_COST + len(self._held) * _MESSAGE_BYTE_COST
                self._kind, self._missing, self._held = None, HEADER_SIZE, bytearray()
        return items
