"""Turns what a guest sends into messages and content, however the bytes are cut up. No I/O happens here."""

from typing import NamedTuple

from boxwright.protocol.codec import Message, decode
from boxwright.protocol.frames import HEADER_SIZE, Kind, parse_header

# Rough seconds of CPU time, for `cost`.
_FRAME_COST = 3e-6
_MESSAGE_BYTE_COST = 3e-8


class Chunk(NamedTuple):
    """A frame's content, or as much of it as has arrived. It is never empty."""

    kind: Kind
    data: memoryview


class Parser:
    """Holds at most one message. Content is passed on uncopied."""

    def __init__(self) -> None:
        self.cost = 0.0  # Of the last `feed`.
        self._kind: Kind | None = None  # Of the frame that has begun.
        self._missing = HEADER_SIZE  # Of that frame's payload, or else of the next header.
        self._held = bytearray()

    @property
    def between_frames(self) -> bool:
        return self._kind is None and not self._held

    def feed(self, data: bytes) -> list[Chunk | Message]:
        """Raises ProtocolError, after which the parser is of no further use."""
        items: list[Chunk | Message] = []
        view, position, self.cost = memoryview(data), 0, 0.0
        while position < len(data) or not self._missing:
            piece = view[position : position + self._missing]
            position += len(piece)
            self._missing -= len(piece)
            if self._kind is None or self._kind is Kind.MESSAGE:
                self._held += piece
            elif piece:
                items.append(Chunk(self._kind, piece))
            if self._missing:
                break
            if self._kind is None:
                self._kind, self._missing = parse_header(bytes(self._held))
            else:
                if self._kind is Kind.MESSAGE:
                    items.append(decode(bytes(self._held)))
                self.cost += _FRAME_COST + len(self._held) * _MESSAGE_BYTE_COST
                self._kind, self._missing = None, HEADER_SIZE
            self._held.clear()
        return items
