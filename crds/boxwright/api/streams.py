"""The formats of streamed answers.

A command's output comes as frames: one byte of kind, four of length in network order, and the payload. One answer is
one *window* of it, and ends with END or ERROR. Without either it was cut off. The client counts the bytes of STDOUT,
STDERR and GAP, and asks for the next window at that offset, until an END says `done`.

Other streams have one JSON object a line. An empty line only keeps the connection alive, and a line that is an
`ErrorResponse` is the last.
"""

import struct
from enum import IntEnum

from pydantic import Field

from boxwright.api.base import Output
from boxwright.api.executions import ExecutionInfo

JSON = "application/json"
FRAMES = "application/vnd.boxwright.frames"
LINES = "application/x-ndjson"
BYTES = "application/octet-stream"
TAR = "application/x-tar"

HEADER = struct.Struct("!BI")
KEEPALIVE_SECONDS = 15  # The longest that a stream of frames or lines is silent.
OFFSET_HEADER = "Boxwright-Offset"  # On logs: the offset of the window's first byte.


class Frame(IntEnum):
    KEEPALIVE = 0  # Empty.
    STDOUT = 1
    STDERR = 2
    GAP = 3  # A `Gap`.
    END = 4  # An `End`.
    ERROR = 5  # An `ErrorResponse`.


class Gap(Output):
    size: int = Field(description="Bytes of output that the box no longer holds.")


class End(Output):
    offset: int = Field(description="Where the next window starts.")
    done: bool = Field(description="No window follows: the command has ended or, without `follow`, all is read.")
    execution: ExecutionInfo


def frame(kind: Frame, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload
