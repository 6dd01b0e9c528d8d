"""One box's traffic, sorted into flows."""

import asyncio
import contextlib
import logging
import os
import select
import socket
import traceback
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from typing import NamedTuple

from boxwright.egress import packets
from boxwright.egress.flows import Flow, TcpFlow, TcpLookups, Tools, UdpFlow, UdpLookup
from boxwright.egress.packets import Ends, Packet
from boxwright.egress.policy import RefusedError
from boxwright.egress.resolver import Resolver
from boxwright.egress.splice import Pipe
from boxwright.egress.state import BoxState

_PACKETS_A_TURN = 8
_DNS_PORT = 53
_MAPPED_IPV4 = "::ffff:"

logger = logging.getLogger(__name__)


class Attachment(NamedTuple):
    """The descriptors that the node agent opens in a box's network namespace."""

    tun: int  # Gives the guest's SYNs and datagrams. A SYN that is written back goes on to `listener`.
    listener: int
    vmm: int  # A pidfd.


class BoxRelay:
    def __init__(
        self, state: BoxState, attachment: Attachment, resolver: str, pipe: Pipe, on_end: Callable[[], None]
    ) -> None:
        self.state = state
        self._attachment = attachment
        self._listener = socket.socket(fileno=attachment.listener)
        self._listener.setblocking(False)
        self._resolver_end = ip_address(resolver).packed, _DNS_PORT
        self._tools = Tools(state, Resolver(state), pipe, self._emit)
        self._tasks: dict[Flow, asyncio.Task[None]] = {}
        self._opening: dict[Ends, TcpFlow] = {}
        self._udp: dict[Ends, UdpFlow] = {}
        state.poller.watch(attachment.tun, select.EPOLLIN, self._read_packets)
        state.poller.watch(attachment.listener, select.EPOLLIN, self._accept)
        state.poller.watch(attachment.vmm, select.EPOLLIN, lambda _: on_end())

    def enforce(self) -> None:
        """Cut what the box's present policy does not allow."""
        for flow, task in self._tasks.items():
            if not flow.is_still_allowed():
                task.cancel()

    def stop(self) -> None:
        self.state.poller.close()
        for task in self._tasks.values():
            task.cancel()

    async def close(self) -> None:
        """Follows `stop`."""
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        self._listener.close()
        os.close(self._attachment.vmm)
        await asyncio.to_thread(os.close, self._attachment.tun)  # The kernel takes milliseconds over this.

    def _emit(self, packet: bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(self._attachment.tun, packet)

    def _read_packets(self, _events: int) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(_PACKETS_A_TURN):
                if packet := packets.parse(os.read(self._attachment.tun, packets.LONGEST)):
                    self._sort(packet)

    def _sort(self, packet: Packet) -> None:
        ends = packet.ends
        is_lookup = ends[2:] == self._resolver_end
        if packet.protocol == socket.IPPROTO_TCP:
            if ends in self._opening:
                self._opening[ends].repeat()
            elif self._start(connection := (TcpLookups if is_lookup else TcpFlow)(self._tools, packet)):
                self._opening[ends] = connection
        elif is_lookup:
            self._start(UdpLookup(self._tools, packet))
        elif ends in self._udp:
            self._udp[ends].send(packet.datagram)
        elif self._start(flow := UdpFlow(self._tools, packet)):
            self._udp[ends] = flow

    def _start(self, flow: Flow) -> bool:
        try:
            if len(self._tasks) >= self.state.most_flows:
                raise RefusedError("TooManyConnections")
            (self.state.lookups if isinstance(flow, UdpLookup) else self.state.connections).spend()
        except RefusedError as refusal:
            self._fail(flow, refusal)
            return False
        task = self._tasks[flow] = asyncio.create_task(flow.run())
        task.add_done_callback(partial(self._finish, flow))
        return True

    def _finish(self, flow: Flow, task: asyncio.Task[None]) -> None:
        del self._tasks[flow]
        for table in (self._opening, self._udp):
            if table.get(flow.first.ends) is flow:
                del table[flow.first.ends]
        if error := ConnectionAbortedError() if task.cancelled() else task.exception():
            self._fail(flow, error)

    def _fail(self, flow: Flow, error: BaseException) -> None:
        if isinstance(error, RefusedError):
            self.state.refusals.add(error.reason, flow.protocol, flow.destination)
        elif not isinstance(error, OSError):  # Without its text, which could quote a secret.
            logger.error("A flow failed with %s:\n%s", type(error), "".join(traceback.format_tb(error.__traceback__)))
        if not (isinstance(flow, TcpFlow) and flow.guest):
            self._emit(packets.refusal_of(flow.first))

    def _accept(self, _events: int) -> None:
        try:
            guest, peer = self._listener.accept()
        except OSError:
            return
        guest.setblocking(False)
        ends = Ends(*_packed(peer), *_packed(guest.getsockname()))
        if (flow := self._opening.get(ends)) and flow.take(guest):
            del self._opening[ends]
        else:
            guest.close()


def _packed(address: tuple[str, int]) -> tuple[bytes, int]:
    packed = socket.inet_pton(socket.AF_INET6, address[0])
    return packed[12:] if address[0].startswith(_MAPPED_IPV4) else packed, address[1]
