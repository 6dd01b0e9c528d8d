"""The few IP packets that the relay reads and writes itself: TCP's first, UDP, and the refusal of either."""

import struct
from ipaddress import ip_address
from socket import IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP, IPPROTO_UDP
from typing import NamedTuple

from boxwright.egress.policy import Destination

LONGEST = 65535

_HOPS = 64
_RESET_AND_ACKNOWLEDGE = 0x5014
_QUOTED = 128


class Ends(NamedTuple):
    """Names one connection or flow. The addresses are packed."""

    guest: bytes
    guest_port: int
    remote: bytes
    remote_port: int

    @property
    def destination(self) -> Destination:
        return Destination(ip_address(self.remote), self.remote_port)


class Packet(NamedTuple):
    protocol: int
    ends: Ends
    segment: bytes  # From the TCP or UDP header on.
    whole: bytes

    @property
    def datagram(self) -> bytes:
        return self.segment[8:]


def parse(data: bytes) -> Packet | None:
    """None for all but an unfragmented TCP or UDP packet. The kernel has checked its IP header in forwarding it."""
    if len(data) < 28:
        return None
    if data[0] >> 4 == 6:
        protocol, guest, remote, segment = data[6], data[8:24], data[24:40], data[40:]
    elif data[6] & 0x3F or data[7]:
        return None
    else:
        protocol, guest, remote, segment = data[9], data[12:16], data[16:20], data[(data[0] & 0xF) * 4 :]
    if protocol not in (IPPROTO_TCP, IPPROTO_UDP) or len(segment) < (20 if protocol == IPPROTO_TCP else 8):
        return None
    guest_port, remote_port = struct.unpack_from("!HH", segment)
    return Packet(protocol, Ends(guest, guest_port, remote, remote_port), segment, data)


def datagram_to_guest(ends: Ends, payload: bytes) -> bytes:
    header = struct.pack("!HHH2x", ends.remote_port, ends.guest_port, 8 + len(payload))
    return _to_guest(ends, IPPROTO_UDP, header + payload, checksum_at=6)


def refusal_of(packet: Packet) -> bytes:
    """What a host sends when nothing listens on the port."""
    ends = packet.ends
    if packet.protocol == IPPROTO_TCP:
        following = (int.from_bytes(packet.segment[4:8]) + 1) & 0xFFFFFFFF
        reset = struct.pack("!HH4xIH6x", ends.remote_port, ends.guest_port, following, _RESET_AND_ACKNOWLEDGE)
        return _to_guest(ends, IPPROTO_TCP, reset, checksum_at=16)
    protocol, port_unreachable = (IPPROTO_ICMP, b"\3\3") if len(ends.guest) == 4 else (IPPROTO_ICMPV6, b"\1\4")
    return _to_guest(ends, protocol, port_unreachable + bytes(6) + packet.whole[:_QUOTED], checksum_at=2)


def _to_guest(ends: Ends, protocol: int, segment: bytes, checksum_at: int) -> bytes:
    addresses = ends.remote + ends.guest
    pseudo_header = b"" if protocol == IPPROTO_ICMP else addresses + struct.pack("!HH", protocol, len(segment))
    segment = _with_checksum(segment, checksum_at, pseudo_header)
    if len(ends.guest) == 16:
        return struct.pack("!B3xHBB", 0x60, len(segment), protocol, _HOPS) + addresses + segment
    header = struct.pack("!BxH4xBB2x", 0x45, 20 + len(segment), _HOPS, protocol) + addresses
    return _with_checksum(header, 10) + segment


def _with_checksum(data: bytes, offset: int, pseudo_header: bytes = b"") -> bytes:
    # The ones' complement sum of 16-bit words is their whole, read as one number, modulo 0xFFFF.
    total = int.from_bytes(pseudo_header + data + bytes(len(data) % 2)) % 0xFFFF
    return data[:offset] + (0xFFFF - total).to_bytes(2) + data[offset + 2 :]
