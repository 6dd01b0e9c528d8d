"""Network interfaces, in the calling thread's network namespace."""

import fcntl
import os
import socket
import struct

_SET_FLAGS = 0x8914
_SET_ADDRESS = 0x8916
_SET_MTU = 0x8922
_SET_MAC = 0x8924
_SET_NEIGHBOUR = 0x8955
_PERMANENT = 0x2 | 0x4
_UP = 0x1
_ETHERNET = 1
_MAKE_TAP = 0x400454CA
_TAP_WITH_VIRTIO_HEADER = 0x0002 | 0x1000 | 0x4000


def bring_up(name: str, *, address: str = "", mac: str = "", mtu: int = 0) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        if mac:
            fcntl.ioctl(control, _SET_MAC, _request(name, _hardware_address(mac)))
        if mtu:
            fcntl.ioctl(control, _SET_MTU, _request(name, struct.pack("i", mtu)))
        if address:
            fcntl.ioctl(control, _SET_ADDRESS, _request(name, _internet_address(address)))
        fcntl.ioctl(control, _SET_FLAGS, _request(name, struct.pack("H", _UP)))


def add_neighbour(name: str, *, address: str, mac: str) -> None:
    """A fixed ARP entry, so that the first packet waits for no look-up."""
    entry = _internet_address(address), _hardware_address(mac), _PERMANENT, b"", name.encode()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SET_NEIGHBOUR, struct.pack("16s16si16s16s", *entry))


def open_tap(name: str) -> int:
    """Make a tap device that lasts as long as the returned descriptor."""
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _MAKE_TAP, _request(name, struct.pack("H", _TAP_WITH_VIRTIO_HEADER)))
    return tap


def _request(name: str, value: bytes) -> bytes:
    return struct.pack("16s24s", name.encode(), value)


def _internet_address(address: str) -> bytes:
    return struct.pack("HH4s", socket.AF_INET, 0, socket.inet_aton(address))


def _hardware_address(mac: str) -> bytes:
    return struct.pack("H6s", _ETHERNET, bytes.fromhex(mac.replace(":", "")))
