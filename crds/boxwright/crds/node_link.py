"""What the gateway and a node agent agree on.

The gateway connects, sends one request as a line of JSON, and gets an `Opened` line. From then on it has a byte stream.
Over the network, that is the same connection, under mutual TLS. Over a Unix socket, the stream is another socket that
comes with the answer, and the node has no further part in it.
"""

import asyncio
import hashlib
import struct
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from boxwright.crds.box import BoxStatus
from boxwright.crds.image import ImageVersion
from boxwright.crds.resource import Model
from boxwright.crds.snapshot import Upload

CONNECTIONS_PER_BOX = 1024  # relayed for all gateways together
LOADS_PER_NAMESPACE = 4  # at one time, on one node
LOAD_SECONDS = 4 * 3600
SILENCE_SECONDS = 300
PIECE_HEADER = struct.Struct("!I")
MEETING_SECONDS = 2.0
BUFFER_BYTES = 512 << 10


class DialGuest(Model):
    """The stream leads to the box's guest agent."""

    open: Literal["guest"] = "guest"
    uid: str
    is_use: bool = True  # A use wakes a box that was paused for being idle. A look at its metrics is none.


class MeetGuest(Model):
    """For a box that has just been placed: as `DialGuest`, once it is Ready, and with the status that says so.

    That status is as durable as one in the API server, where the node writes it a moment later. A box that is not Ready
    within MEETING_SECONDS is refused.
    """

    open: Literal["meet"] = "meet"
    uid: str


class LoadImage(Model):
    """The gateway sends an archive in pieces, each after its length, and then a length of 0. It gets a `Loaded`."""

    open: Literal["load"] = "load"
    namespace: str


class PublishImage(Model):
    """As `LoadImage`, but the image goes wherever the broker says that this Image's belong."""

    open: Literal["publish"] = "publish"
    namespace: str
    name: str
    uid: str


class SaveImage(Model):
    """As `ExportSnapshot`, for an OCI archive of one of this Image's bases."""

    open: Literal["save"] = "save"
    namespace: str
    name: str
    uid: str
    version: ImageVersion


class Loaded(Model):
    reference: str = ""
    reason: str = ""  # Of a failure, as in an Image's conditions.
    message: str = ""


class ImportSnapshot(Model):
    """As `LoadImage`, for an `Imported`. The node holds the upload for a Snapshot until the gateway hangs up."""

    open: Literal["import"] = "import"
    namespace: str


class Imported(Model):
    upload: Upload | None = None
    has_memory: bool = False
    reason: str = ""  # Of a failure, as in a Snapshot's conditions.
    message: str = ""


class ExportSnapshot(Model):
    """The gateway gets a second `Opened` line, and then an archive in pieces as it would send one."""

    open: Literal["export"] = "export"
    namespace: str
    uid: str


class Opened(Model):
    refusal: str = ""  # Why there is no stream.
    status: BoxStatus | None = None  # To `MeetGuest`: the node's part.


Request = DialGuest | MeetGuest | LoadImage | PublishImage | SaveImage | ImportSnapshot | ExportSnapshot
REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="open")])


def as_line(message: Model) -> bytes:
    return message.model_dump_json(exclude_none=True).encode() + b"\n"


async def read_pieces(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
    """Raises EOFError if the stream ends before the length of 0."""
    while True:
        async with asyncio.timeout(SILENCE_SECONDS):
            (size,) = PIECE_HEADER.unpack(await reader.readexactly(PIECE_HEADER.size))
            piece = await reader.readexactly(size)
        if not piece:
            return
        yield piece


async def write_pieces(pieces: AsyncIterable[bytes], writer: asyncio.StreamWriter) -> None:
    async for piece in pieces:
        await writer.drain()
        writer.writelines((PIECE_HEADER.pack(len(piece)), piece))
    await writer.drain()
    writer.write(PIECE_HEADER.pack(0))


def socket_path(folder: Path, node: str) -> str:
    return str(folder / f"{node}.sock")


def certified_name(node: str) -> str:
    """The host name in a node's certificate. It is hashed, so that no Node's name can pass for the broker's host."""
    return f"{hashlib.sha256(node.encode()).hexdigest()[:32]}.node.boxwright.internal"
