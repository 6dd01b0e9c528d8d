"""TCP and UDP through the relay, and what each mode lets through."""

import os
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from boxwright.protocol import link
from tests.support.network import NODE_ADDRESS, NODE_IPV6, NODE_SECOND_ADDRESS
from tests.support.waiting import eventually
from tests.test_egress.rig import open_files, port_of, read_to_end, was_contacted

either_version = pytest.mark.parametrize("address", ["203.0.113.10", "2001:db8:2::10"])


@pytest.fixture
def listener(world, keep):
    return keep(world.outside.listen("::"))


def connected(box, listener, keep, address="203.0.113.10"):
    return keep(box.guest.connect(address, port_of(listener))), keep(listener.accept()[0])


@either_version
def test_bulk_bytes_arrive_whole_both_ways_across_a_half_close(box, listener, keep, address):
    guest, origin = connected(box.apply(), listener, keep, address)
    data = random.Random(1).randbytes(24 << 20)
    with ThreadPoolExecutor() as threads:
        for sender, receiver in ((guest, origin), (origin, guest)):
            sending = threads.submit(lambda sender=sender: (sender.sendall(data), sender.shutdown(socket.SHUT_WR)))
            assert read_to_end(receiver) == data
            sending.result()


@either_version
def test_datagrams_pass_both_ways_whatever_the_uplinks_mtu(world, box, keep, address):
    server = keep(world.outside.listen(address, kind=socket.SOCK_DGRAM))
    guest = keep(box.apply().udp(address, port_of(server)))
    for size in (0, 1, 1400, 9001):
        guest.send(data := os.urandom(size))
        received, sender = server.recvfrom(65535)
        server.sendto(received[::-1], sender)
        assert guest.recv(65535) == data[::-1]


@either_version
def test_a_port_where_nothing_listens_looks_refused(box, keep, address):
    assert not box.apply().reaches(address, 9)
    keep(guest := box.udp(address, 9)).send(b"anyone?")
    with pytest.raises(ConnectionRefusedError):
        guest.recv(1)


def test_a_reset_is_passed_on_as_a_reset(box, listener, keep):
    guest, origin = connected(box.apply(), listener, keep)
    origin.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    origin.close()
    with pytest.raises(ConnectionResetError):
        guest.recv(1)


@pytest.mark.parametrize("allow", [(), ("0.0.0.0/0", "::/0", "10.0.0.1", "169.254.169.254")])
def test_no_box_reaches_a_closed_range(world, box, listener, keep, allow):
    box.apply(*allow)
    port = port_of(listener)
    datagrams = keep(world.outside.listen("::", port, socket.SOCK_DGRAM))
    closed = ("10.0.0.1", "100.64.0.1", "169.254.169.254", "192.168.1.1", "203.0.113.200", link.GATEWAY_IPV4)
    for address in (*closed, "fd00::1", "64:ff9b::a00:1", "2002:a00:1::1", link.GATEWAY_IPV6):
        assert not box.reaches(address, port), address
        keep(guest := box.udp(address, port)).send(b"hello")
        with pytest.raises(ConnectionRefusedError):
            guest.recv(1)
    assert not was_contacted(listener)
    assert not was_contacted(datagrams)
    assert box.reaches("10.9.0.1", port), "the administrator has opened this range"
    eventually(lambda: box.refusals().get(("ClosedAddress", "tcp", f"10.0.0.1:{port}")) == 1)


def test_the_nodes_own_addresses_are_closed_although_public(world, box, keep):
    service = keep(world.node.listen("::"))
    box.apply()
    assert not any(box.reaches(each, port_of(service)) for each in (NODE_ADDRESS, NODE_SECOND_ADDRESS, NODE_IPV6))
    assert not was_contacted(service)


def test_mode_none_is_no_network(world, names, box, listener):
    names["a.test"] = ["203.0.113.10"]
    assert not box.apply(mode="None").reaches("203.0.113.10", port_of(listener))
    assert box.look_up("a.test") == world.resolver.asked == []
    eventually(lambda: ("NetworkDisabled", "dns", "a.test") in box.refusals())


def test_an_allow_list_goes_by_range_and_port_for_tcp_and_udp(world, box, listener, keep):
    port, other = port_of(listener), keep(world.outside.listen("::"))
    datagrams = keep(world.outside.listen("::", port, socket.SOCK_DGRAM))
    box.apply(f"203.0.113.0/28:{port}", "2001:db8:2::/64")
    assert box.reaches("203.0.113.10", port)
    assert box.reaches("2001:db8:2::1", port_of(other))
    assert not box.reaches("203.0.113.10", port_of(other))
    assert not box.reaches("203.0.113.20", port)
    assert not box.reaches("2001:db8:3::1", port)
    keep(box.udp("203.0.113.20", port)).send(b"unlisted")
    keep(box.udp("203.0.113.10", port)).send(b"listed")
    assert datagrams.recv(100) == b"listed"


def test_a_change_cuts_what_it_no_longer_allows_and_nothing_else(world, names, box, listener, keep):
    names["a.test"] = ["203.0.113.10"]
    box.apply().look_up("a.test")
    kept, kept_origin = connected(box, listener, keep)
    cut, cut_origin = connected(box, listener, keep, "203.0.113.20")
    datagrams = keep(world.outside.listen("203.0.113.20", kind=socket.SOCK_DGRAM))
    keep(flow := box.udp("203.0.113.20", port_of(datagrams))).send(b"before")
    assert datagrams.recv(100) == b"before"

    box.apply("a.test")
    for end in (cut, cut_origin, flow):
        with pytest.raises(ConnectionError):
            end.recv(1)
    kept.sendall(b"still here")
    assert kept_origin.recv(100) == b"still here"


def test_an_origin_that_speaks_first_is_heard_through_a_name_rule(names, box, listener, keep):
    names["mail.test"] = ["203.0.113.10"]
    guest, origin = connected(box.apply("mail.test"), listener, keep)
    origin.sendall(b"220 ready")
    assert guest.recv(100) == b"220 ready"


def test_finished_connections_leave_nothing_open(node, box, listener):
    box.apply()
    before = open_files(node.worker_pids()[0])
    for _ in range(200):
        assert box.reaches("203.0.113.10", port_of(listener))
        listener.accept()[0].close()
    eventually(lambda: open_files(node.worker_pids()[0]) <= before)
