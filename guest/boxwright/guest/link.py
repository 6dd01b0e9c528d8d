"""Hands the VM's outside NIC to the workload."""

import fcntl
import socket
import struct
from contextlib import closing
from pathlib import Path

from boxwright.linux import namespaces, network
from boxwright.linux.routing import Routing
from boxwright.protocol import link

_NAME = "eth0"
_GET_MAC = 0x8927
# With no link-local address there is no duplicate detection, and nothing to solicit routers from.
_IPV6_SETTINGS = {"addr_gen_mode": "1", "accept_dad": "0", "accept_ra": "0"}


def find_interface(mac: str) -> str | None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        for _, name in socket.if_nameindex():
            if fcntl.ioctl(control, _GET_MAC, struct.pack("40s", name.encode()))[18:24].hex(":") == mac:
                return name
    return None


def hand_to_workload(pidfd: int) -> None:
    """Make the NIC the `eth0` of that process, ready for use. Call this in the agent's own namespaces."""
    name = find_interface(link.GUEST_MAC)
    if name is None:
        raise OSError(f"the VM has no NIC with the address {link.GUEST_MAC}")
    with closing(Routing()) as routing:
        with namespaces.visit_network(pidfd):
            target = Path("/proc/thread-self/ns/net").open("rb", buffering=0)  # noqa: SIM115
        with target:
            routing.move_link(name, namespace=target.fileno(), new_name=_NAME)
    with namespaces.visit_network(pidfd):
        _configure()


def _configure() -> None:
    for setting, value in _IPV6_SETTINGS.items():
        Path("/proc/sys/net/ipv6/conf", _NAME, setting).write_text(value)
    network.bring_up(_NAME, mtu=link.MTU)
    with closing(Routing()) as routing:
        for family, address, prefix, gateway in (
            (socket.AF_INET, link.GUEST_IPV4, link.IPV4_PREFIX, link.GATEWAY_IPV4),
            (socket.AF_INET6, link.GUEST_IPV6, link.IPV6_PREFIX, link.GATEWAY_IPV6),
        ):
            routing.add_address(_NAME, address, prefix)
            routing.add_neighbour(_NAME, gateway, link.GATEWAY_MAC)
            routing.add_default_route(_NAME, family, gateway=gateway)
