"""Joining a client to a port, whichever its transport."""

from boxwright.aio.datagrams import Read, Write
from boxwright.gateway.boxes.ports import carry
from boxwright.protocol.port_stream import PortStream
from boxwright.protocol.ports import Datagrams, Transport, pack_datagram

_LARGEST_DATAGRAM = 0xFFFF


async def carry_either(transport: Transport, stream: PortStream, read: Read, write: Write) -> None:
    """As `carry`. For UDP, each read and write is one datagram."""
    datagrams = Datagrams()

    async def read_packed() -> bytes:
        while len(datagram := await read()) > _LARGEST_DATAGRAM:
            pass
        return datagram and pack_datagram(datagram)

    async def write_unpacked(data: bytes) -> None:
        for datagram in filter(None, datagrams.feed(data)) if data else [b""]:
            await write(datagram)

    await (carry(stream, read_packed, write_unpacked) if transport == "UDP" else carry(stream, read, write))
