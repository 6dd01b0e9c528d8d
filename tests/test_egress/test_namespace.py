"""The VMM's network namespace, with a real tap."""

import fcntl
import os
import select
import socket
import struct
import threading
from contextlib import suppress

import pytest

from boxwright.linux import namespaces, network
from boxwright.linux.libc import syscall
from boxwright.node.network import TAP, prepare_namespace
from boxwright.protocol import addresses, link
from tests.support.network import Namespace
from tests.test_egress.rig import Box, port_of, was_contacted

VMM_UID = 1_900_000_001


def open_tap_as(uid, namespace, name):
    def attempt():
        namespaces.enter(namespace.pidfd, namespaces.NETWORK)
        device = os.open("/dev/net/tun", os.O_RDWR)  # A jail has a node for it that anyone may open.
        syscall("setresuid", uid, uid, uid)
        try:
            fcntl.ioctl(device, 0x400454CA, struct.pack("16sH22x", name.encode(), 0x5002))
        except OSError:
            os.close(device)
            raise
        return device

    return namespaces.on_throwaway_thread(attempt).result()


@pytest.fixture
def plug_taps():
    """Copies frames between the node's tap and one in the guest, as a VMM does."""
    done, taps = threading.Event(), []

    def copy():
        while not done.is_set():
            for source in select.select(taps, [], [], 0.05)[0]:
                with suppress(OSError):
                    os.write(taps[1 - taps.index(source)], os.read(source, 1 << 17))

    def plug(vmm, guest_agent):
        with vmm.inside():
            prepare_namespace(VMM_UID)
        taps.append(open_tap_as(VMM_UID, vmm, TAP))
        with guest_agent.inside():
            taps.append(network.open_tap("eth1"))
            network.bring_up("eth1", mac=link.GUEST_MAC)
        copier.start()

    copier = threading.Thread(target=copy)
    yield plug
    done.set()
    copier.join()
    for tap in taps:
        os.close(tap)


def test_traffic_flows_through_a_tap_that_an_unprivileged_vmm_opened(world, node, plug_taps, keep):
    box, listener = keep(Box(node, plug=plug_taps)).apply(), keep(world.outside.listen("::"))
    for address in ("203.0.113.10", "2001:db8:2::10"):
        keep(box.guest.connect(address, port_of(listener))).sendall(b"through")
        assert keep(listener.accept()[0]).recv(100) == b"through"


def test_no_other_user_opens_the_tap(keep):
    with keep(vmm := Namespace()).inside():
        prepare_namespace(VMM_UID)
    with pytest.raises(PermissionError):
        open_tap_as(VMM_UID + 1, vmm, TAP)


def test_the_workload_does_not_reach_the_guest_agents_link(box, keep):
    agent = keep(Namespace())
    box.vmm.ip(
        f"link add agent0 type veth peer name eth0 netns {agent.pid}",
        f"address add {addresses.HOST_ADDRESS}/16 dev agent0",
        "link set agent0 up",
    )
    agent.ip(f"address add {addresses.GUEST_ADDRESS}/16 dev eth0", "link set eth0 up")
    guest_side, host_side = (
        keep(agent.listen("0.0.0.0", addresses.PORT)),
        keep(box.vmm.listen("0.0.0.0", addresses.PORT)),
    )
    datagrams = keep(box.vmm.listen("0.0.0.0", addresses.PORT, socket.SOCK_DGRAM))
    box.apply("0.0.0.0/0")

    box.guest.ip("address add 169.254.77.9/32 dev eth0")
    keep(box.guest.listen("169.254.77.9", kind=socket.SOCK_DGRAM)).sendto(
        b"x", (addresses.HOST_ADDRESS, addresses.PORT)
    )
    keep(box.udp(addresses.HOST_ADDRESS, addresses.PORT)).send(b"x")
    assert not box.reaches(addresses.GUEST_ADDRESS, addresses.PORT)
    assert not box.reaches(addresses.HOST_ADDRESS, addresses.PORT)
    assert not any(map(was_contacted, (guest_side, host_side, datagrams)))

    keep(box.vmm.connect(addresses.GUEST_ADDRESS, addresses.PORT)).sendall(b"the node still does")
    assert keep(guest_side.accept()[0]).recv(100) == b"the node still does"
