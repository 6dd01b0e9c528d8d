"""Finds the host that a guest names at the start of a TLS connection, and leaves its bytes in the socket."""

import asyncio
import contextlib
import select
import socket
import ssl

from boxwright.egress.poller import Poller

_HANDSHAKE = b"\x16\x03"
_LONGEST_HELLO = 32 << 10
_HELLO_SECONDS = 30


async def named_host(guest: socket.socket, origin: socket.socket, poller: Poller) -> str | None:
    """None if this is not TLS, which an origin that speaks first also shows, or if it names no host."""
    if await poller.first_ready(select.EPOLLIN, guest, origin) is origin:
        return None
    seen = b""
    async with asyncio.timeout(_HELLO_SECONDS):
        while len(more := guest.recv(_LONGEST_HELLO, socket.MSG_PEEK)) > len(seen) and _HANDSHAKE.startswith(more[:2]):
            seen = more
            with contextlib.suppress(ssl.SSLWantReadError):
                return _read_hello(seen)
            if len(seen) == _LONGEST_HELLO:
                raise ConnectionAbortedError("the TLS hello is too long")
            guest.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, len(seen) + 1)
            await poller.first_ready(select.EPOLLIN, guest)
            guest.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
    return None


def _read_hello(data: bytes) -> str | None:
    """OpenSSL does the parsing, and is stopped before it computes anything. A malformed hello raises SSLError."""
    incoming = ssl.MemoryBIO()
    incoming.write(data)
    _names.clear()
    try:
        _reader.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    except ssl.SSLError:
        if not _names:
            raise
    return _names[0] and _names[0].lower().removesuffix(".")


def _note_name(_connection: object, name: str | None, _context: object) -> int:
    _names.append(name)
    return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE


_names: list[str | None] = []
_reader = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
_reader.sni_callback = _note_name
