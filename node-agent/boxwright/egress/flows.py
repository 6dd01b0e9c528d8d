"""The life of one TCP connection or UDP flow, from the guest's first packet on."""

import asyncio
import contextlib
import select
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from boxwright.egress import packets
from boxwright.egress.hello import named_host
from boxwright.egress.intercept import Interception
from boxwright.egress.messages import Protocol
from boxwright.egress.packets import Packet
from boxwright.egress.policy import RefusedError, is_host_name
from boxwright.egress.resolver import LONGEST_QUERY, Resolver
from boxwright.egress.splice import Pipe, Splice
from boxwright.egress.state import BoxState

_OPEN_SECONDS = 30
_UDP_IDLE_SECONDS = 60
_DNS_IDLE_SECONDS = 10
_MOST_EARLY_DATAGRAMS = 8
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


@dataclass(frozen=True)
class Tools:
    box: BoxState
    resolver: Resolver
    pipe: Pipe
    emit: Callable[[bytes], None]  # Hands an IP packet to the kernel of the box's network namespace.


class Flow(ABC):
    protocol: ClassVar[Protocol]

    def __init__(self, tools: Tools, first: Packet) -> None:
        self.first = first
        self.destination = first.ends.destination
        self._tools = tools
        self._box = tools.box
        self._names: list[str] | None = None  # Once admitted: the names by which it was.

    @abstractmethod
    async def run(self) -> None:
        """Raises RefusedError or OSError if the guest is to be refused."""

    def is_still_allowed(self) -> bool:
        try:
            if self._names is not None:
                self._box.policy.check(self.destination, self._names)
        except RefusedError as refusal:
            self._box.refusals.add(refusal.reason, self.protocol, self.destination)
            return False
        return True

    async def _admit(self) -> bool:
        """Returns whether it took a name to open the destination."""
        resolver, (address, port) = self._tools.resolver, self.destination
        needs_name = self._box.policy.needs_name(self.destination)
        names = resolver.names_of(address)
        if needs_name and not any(self._box.policy.allows_name(name, port) for name in names):
            await resolver.recheck(self.destination)
            names = resolver.names_of(address)
        if needs_name:
            self._box.policy.check(self.destination, names)
        self._names = names
        return needs_name


class TcpFlow(Flow):
    """The guest's SYN is held back until the origin has answered, so the guest learns what really happened."""

    protocol: ClassVar[Protocol] = "tcp"

    def __init__(self, tools: Tools, first: Packet) -> None:
        super().__init__(tools, first)
        self.guest: socket.socket | None = None
        self._arrival: asyncio.Future[None] | None = None

    def repeat(self) -> None:
        """The guest has sent its SYN again."""
        if self._arrival:
            self._tools.emit(self.first.whole)

    def take(self, guest: socket.socket) -> bool:
        if not self._arrival or self._arrival.done():
            return False
        self.guest = guest
        self._arrival.set_result(None)
        return True

    async def run(self) -> None:
        with contextlib.ExitStack() as sockets:
            async with asyncio.timeout(_OPEN_SECONDS):
                by_name = await self._admit()
                origin = await self._box.upstream.open_tcp(self.destination, self._box.poller)
                sockets.enter_context(_reset_on_failure(origin))
                guest = await self._accept(sockets)
            await self._carry(guest, origin, by_name)

    async def _accept(self, sockets: contextlib.ExitStack) -> socket.socket:
        self._arrival = asyncio.get_running_loop().create_future()
        self.repeat()
        try:
            await self._arrival
        finally:
            if self.guest:
                sockets.enter_context(_reset_on_failure(self.guest))
        assert self.guest
        return self.guest

    async def _carry(self, guest: socket.socket, origin: socket.socket, by_name: bool) -> None:
        box, port = self._box, self.destination.port
        name = await named_host(guest, origin, box.poller) if by_name or box.secrets.may_use_port(port) else None
        if name is not None:
            if not is_host_name(name):
                name = ""
            # Many hosts can share an address, and only the allowed ones are open.
            self._names = [name]
            box.policy.check(self.destination, self._names)
        if name and box.secrets.may_use_host(name, port):
            await Interception(box, name, port).run(guest, origin)
        else:
            await Splice(box.poller, self._tools.pipe, guest, origin).run()


class TcpLookups(TcpFlow):
    async def run(self) -> None:
        with contextlib.ExitStack() as sockets:
            async with asyncio.timeout(_OPEN_SECONDS):
                guest = await self._accept(sockets)
            reader, writer = await asyncio.open_connection(sock=guest, limit=LONGEST_QUERY)
            sockets.callback(writer.close)
            with contextlib.suppress(asyncio.IncompleteReadError):
                while True:
                    async with asyncio.timeout(_DNS_IDLE_SECONDS):
                        query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
                        self._box.lookups.spend()
                        if not (answer := await self._tools.resolver.answer(query, over_udp=False)):
                            return
                        writer.write(len(answer).to_bytes(2) + answer)
                        await writer.drain()


class UdpFlow(Flow):
    protocol: ClassVar[Protocol] = "udp"

    def __init__(self, tools: Tools, first: Packet) -> None:
        super().__init__(tools, first)
        self._origin: socket.socket | None = None
        self._early = [first.datagram]
        self._used_at = time.monotonic()

    def send(self, datagram: bytes) -> None:
        self._used_at = time.monotonic()
        if self._origin:
            with self._passing_on_refusals():
                self._origin.send(datagram)
        elif len(self._early) < _MOST_EARLY_DATAGRAMS:
            self._early.append(datagram)

    async def run(self) -> None:
        await self._admit()
        with self._box.upstream.open_udp(self.destination) as self._origin:
            self._box.poller.watch(self._origin.fileno(), select.EPOLLIN, self._receive)
            try:
                while self._early:
                    self.send(self._early.pop(0))
                while (remaining := self._used_at + _UDP_IDLE_SECONDS - time.monotonic()) > 0:
                    await asyncio.sleep(remaining)
            finally:
                self._box.poller.forget(self._origin.fileno())

    def _receive(self, _events: int) -> None:
        assert self._origin
        with self._passing_on_refusals():
            payload = self._origin.recv(packets.LONGEST)
            self._used_at = time.monotonic()
            self._tools.emit(packets.datagram_to_guest(self.first.ends, payload))

    @contextlib.contextmanager
    def _passing_on_refusals(self) -> Iterator[None]:
        try:
            yield
        except ConnectionRefusedError:
            self._tools.emit(packets.refusal_of(self.first))
        except OSError:  # A datagram may be lost.
            pass


class UdpLookup(Flow):
    protocol: ClassVar[Protocol] = "dns"

    async def run(self) -> None:
        if answer := await self._tools.resolver.answer(self.first.datagram, over_udp=True):
            self._tools.emit(packets.datagram_to_guest(self.first.ends, answer))


@contextlib.contextmanager
def _reset_on_failure(stream: socket.socket) -> Iterator[None]:
    """An orderly close would let the peer take a cut-off stream for a whole one."""
    with stream:
        try:
            yield
        except BaseException:
            with contextlib.suppress(OSError):  # A TLS transport has taken the socket over.
                stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            raise
