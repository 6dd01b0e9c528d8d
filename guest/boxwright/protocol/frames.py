"""Framing: one byte of kind, four of length, then the payload. No I/O happens here."""

import struct
from enum import IntEnum

from boxwright.protocol.errors import ProtocolError

_HEADER = struct.Struct("!BI")
HEADER_SIZE = _HEADER.size
MAX_PAYLOAD = 4 << 20
CHUNK_SIZE = 256 << 10  # How senders cut up bulk data.


class Kind(IntEnum):
    MESSAGE = 0
    STDOUT = 1
    STDERR = 2
    DATA = 3  # A request's or reply's content. An empty one ends a request's.


_KINDS = tuple(Kind)


def header(kind: Kind, size: int) -> bytes:
    if size > MAX_PAYLOAD:
        raise ValueError(f"{size} bytes is more than the {MAX_PAYLOAD} that one message to or from a box can hold")
    return _HEADER.pack(kind, size)


def parse_header(raw: bytes) -> tuple[Kind, int]:
    kind, size = _HEADER.unpack(raw)
    if kind >= len(_KINDS):
        raise ProtocolError(f"unknown frame kind {kind}")
    if size > MAX_PAYLOAD:
        raise ProtocolError(f"a frame of {size} bytes is over the limit of {MAX_PAYLOAD}")
    return _KINDS[kind], size
