"""The workload's own ports."""

import contextlib
import socket
import struct
import time
from collections.abc import Iterator
from functools import partial

from boxwright.guest.bridge import Bridge, DatagramBridge
from boxwright.guest.connection import Connection
from boxwright.guest.server import Handler
from boxwright.guest.workload import Workload
from boxwright.protocol import errors, link
from boxwright.protocol.codec import Message
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import Done, WaitForPort
from boxwright.protocol.ports import Connected, Dial, ListPorts, OpenPort, OpenPorts, Transport

_LOOPBACKS = ("127.0.0.1", "::1")
_OWN = (link.GUEST_IPV4, link.GUEST_IPV6)
_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_CONNECTING_SECONDS = 10
_OPEN_STATE = {"TCP": b"0A", "UDP": b"07"}  # Listening, and bound with no peer.


def handlers(workload: Workload) -> dict[type[Message], Handler]:
    return {
        WaitForPort: partial(_wait_for_port, workload),
        Dial: partial(_dial, workload),
        ListPorts: partial(_list_ports, workload),
    }


def _wait_for_port(workload: Workload, request: WaitForPort, connection: Connection) -> Done:
    workload.enter()
    started = time.monotonic()
    while not any(_accepts(address, request.port) for address in _LOOPBACKS):
        waited = time.monotonic() - started
        if waited >= request.timeout:
            raise GuestError(errors.TIMED_OUT, f"nothing listens on port {request.port} after {request.timeout:g}s")
        connection.sleep(min(0.01 + waited / 20, 0.25))
    return Done()


def _dial(workload: Workload, request: Dial, connection: Connection) -> Done:
    workload.enter()
    if request.address and not _is_local(request.address):
        raise ValueError(f"{request.address!r} is neither a loopback address nor the box's own")
    for address in [request.address] if request.address else _likely_addresses(request):
        if port := _connect(address, request.port, request.transport, _CONNECTING_SECONDS):
            with port:
                connection.send(Connected())
                (Bridge if request.transport == "TCP" else DatagramBridge)(connection.socket, port).run()
            return Done()
    place = f" of {request.address}" if request.address else ""
    raise GuestError(
        errors.PORT_CLOSED, f"nothing in the box listens on {request.transport} port {request.port}{place}"
    )


def _list_ports(workload: Workload, _request: ListPorts, _: Connection) -> OpenPorts:
    workload.enter()
    return OpenPorts(ports=sorted([*_open_ports("TCP"), *_open_ports("UDP")], key=lambda each: each.port))


def _likely_addresses(request: Dial) -> Iterator[str]:
    if request.transport == "TCP":  # Trying costs less than the kernel's table, but UDP would not say no.
        yield from _LOOPBACKS
    for each in _open_ports(request.transport):
        if each.port == request.port and _is_local(address := _FOR_WILDCARD.get(each.address, each.address)):
            yield address


def _open_ports(transport: Transport) -> Iterator[OpenPort]:
    found = set()
    for family, suffix in ((socket.AF_INET, ""), (socket.AF_INET6, "6")):
        with open(f"/proc/1/net/{transport.lower()}{suffix}", "rb") as table:
            for line in table:
                _, local, _, state, _ = line.split(None, 4)
                if state == _OPEN_STATE[transport] and local not in found:
                    found.add(local)
                    words, port = local.decode().split(":")
                    # The kernel prints each four bytes of an address as a number in the CPU's byte order.
                    packed = b"".join(struct.pack("=I", int(words[n : n + 8], 16)) for n in range(0, len(words), 8))
                    address = socket.inet_ntop(family, packed).removeprefix("::ffff:")
                    yield OpenPort(port=int(port, 16), transport=transport, address=address)


def _is_local(address: str) -> bool:
    with contextlib.suppress(OSError):
        return address in (*_LOOPBACKS, *_OWN) or socket.inet_pton(socket.AF_INET, address)[0] == 127
    return False


def _accepts(address: str, port: int) -> bool:
    if probe := _connect(address, port, "TCP", 1):
        probe.close()
    return probe is not None


def _connect(address: str, port: int, transport: Transport, seconds: float) -> socket.socket | None:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    stream = socket.socket(family, socket.SOCK_STREAM if transport == "TCP" else socket.SOCK_DGRAM)
    stream.settimeout(seconds)
    # The address goes as bytes, since text would need a codec that can no longer be imported.
    # A socket whose own port happens to be the one it dials connects to itself.
    if stream.connect_ex((address.encode(), port)) or stream.getsockname()[1] == port:
        stream.close()
        return None
    stream.setblocking(False)
    if transport == "TCP":
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return stream
