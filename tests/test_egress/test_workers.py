"""The workers' lives, their limits and the installation's settings."""

import asyncio
import os
import signal
import socket
from pathlib import Path

import pytest

from boxwright.crds.network_settings import NetworkLimits
from boxwright.egress.messages import MOST_REFUSALS
from boxwright.node.network import EgressError, stop_workers
from tests.support.origin import basic
from tests.support.waiting import eventually
from tests.test_egress.rig import Box, Node, open_files, port_of, was_contacted

ADDRESS = "203.0.113.10"


@pytest.fixture
def own_node(world, keep, tmp_path):
    return lambda **settings: keep(Node(world, tmp_path, **settings))


@pytest.fixture
def listener(world, keep):
    return keep(world.outside.listen("::"))


def test_a_worker_has_no_rights_and_no_files(node, box):
    box.apply()
    process = Path(f"/proc/{node.worker_pids()[0]}")
    status = {name: value.split() for name, value in (line.split(":") for line in (process / "status").open())}
    assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
    assert {int(status[name][0], 16) for name in ("CapEff", "CapPrm", "CapBnd")} == {0}
    assert status["NoNewPrivs"] == ["1"]
    assert os.listdir(process / "root") == ["proc"]
    assert (node.state / "egress").stat().st_mode & 0o077 == 0


def test_connections_outlive_the_agent_and_the_next_one_takes_charge(own_node, listener, keep):
    node, port = own_node(workers=2), port_of(listener)
    box, abandoned = keep(Box(node)).apply(), keep(Box(node)).apply()
    guest, origin = keep(box.guest.connect(ADDRESS, port)), keep(listener.accept()[0])
    left_over, pids = keep(abandoned.guest.connect(ADDRESS, port)), node.worker_pids()

    node.stop_agent()
    assert box.reaches("10.9.0.1", port) is False
    assert box.reaches(ADDRESS, port)
    node.start_agent(workers=2, open_ranges=["10.9.0.0/16"])
    box.apply()
    node.agent.call(node.egress.remove(abandoned.uid))
    guest.sendall(b"unbroken")
    assert origin.recv(100) == b"unbroken"
    assert box.reaches("10.9.0.1", port)
    assert node.worker_pids() == pids
    with pytest.raises(ConnectionResetError):
        left_over.recv(1)

    node.stop_agent()
    asyncio.run(stop_workers(node.state))
    assert not any(os.path.exists(f"/proc/{pid}/root") for pid in pids)
    node.start_agent()
    assert box.apply().reaches(ADDRESS, port)


def test_a_dead_worker_fails_closed_and_is_replaced(own_node, listener, keep):
    node, port = own_node(), port_of(listener)
    box = keep(Box(node)).apply(ADDRESS)
    (first,) = node.worker_pids()
    os.kill(first, signal.SIGKILL)
    assert not box.reaches("203.0.113.20", port)  # Its SYN goes unanswered until there is a new worker.
    assert not was_contacted(listener)
    assert box.reaches(ADDRESS, port)
    assert node.worker_pids() != [first]


def test_a_box_is_let_go_when_removed_or_when_its_vmm_ends(own_node, listener, keep):
    node = own_node()
    node.agent.call(node.egress.remove("unknown"))  # Returns once the worker is up.
    before = open_files(worker := node.worker_pids()[0])
    box = keep(Box(node)).apply()
    node.agent.call(node.egress.remove(box.uid))
    assert open_files(worker) == before
    assert box.apply().reaches(ADDRESS, port_of(listener))
    box.vmm.__exit__()
    eventually(lambda: open_files(worker) == before)

    restarted = keep(Box(node))
    restarted.uid = box.uid
    assert restarted.apply().reaches(ADDRESS, port_of(listener))


def test_a_rule_that_does_not_parse_is_an_error_and_no_network(box, listener, keep):
    guest = keep(box.apply().guest.connect(ADDRESS, port_of(listener)))
    with pytest.raises(EgressError, match="'a b' is not a rule"):
        box.apply("a b")
    with pytest.raises(ConnectionResetError):
        guest.recv(1)


def test_a_flood_meets_its_own_limits_and_the_neighbour_does_not(own_node, listener, keep):
    node, port = own_node(limits=NetworkLimits(connections=20, connections_per_second=100)), port_of(listener)
    greedy, hasty, neighbour = (keep(Box(node)).apply() for _ in range(3))
    for _ in range(20):
        keep(greedy.guest.connect(ADDRESS, port))
    assert not any(greedy.reaches(ADDRESS, port) for _ in range(2000))
    eventually(lambda: greedy.refusals() == {("TooManyConnections", "tcp", f"{ADDRESS}:{port}"): 2000})
    eventually(lambda: [hasty.reaches(ADDRESS, 9) for _ in range(200)] and hasty.refusals())
    assert set(hasty.refusals()) == {("RateLimited", "tcp", f"{ADDRESS}:9")}
    assert neighbour.reaches(ADDRESS, port)


def test_refusals_are_all_counted_but_only_a_few_are_named(box):
    box.apply(mode="None")
    for port in range(1, 1001):
        box.reaches(ADDRESS, port)
    eventually(lambda: sum(box.refusals().values()) == 1000)
    assert MOST_REFUSALS < len(box.refusals()) < 500


def test_a_proxy_carries_tcp_to_checked_addresses_and_udp_does_not_go_around_it(world, names, own_node, listener, keep):
    names["proxy.test"] = ["10.0.0.8"]
    proxy = keep(world.outside.listen("10.0.0.8"))
    node = own_node(proxy=f"http://me:p%40ss@proxy.test:{port_of(proxy)}", open_ranges=["10.9.0.0/16"])
    box = keep(Box(node)).apply()
    for reply in (b"HTTP/1.1 403 Forbidden\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\ngreeting"):
        guest = keep(box.guest.new_socket(ADDRESS))
        connecting = world.servers.start(asyncio.to_thread(guest.connect_ex, (ADDRESS, 22)))
        request = keep(tunnel := proxy.accept()[0]).recv(1000).decode()
        assert request.startswith(f"CONNECT {ADDRESS}:22 HTTP/1.1\r\n")
        assert f"Proxy-Authorization: {basic('me', 'p@ss')}\r\n" in request
        tunnel.sendall(reply)
        assert (connecting.result() == 0) == (b"200" in reply)
    assert guest.recv(100) == b"greeting"

    assert not box.reaches("10.0.0.1", 22)
    assert box.reaches("10.9.0.1", port_of(listener))
    assert not was_contacted(proxy)
    keep(box.guest.connect(ADDRESS, 443, socket.SOCK_DGRAM)).send(b"around")
    eventually(lambda: ("NotProxied", "udp", f"{ADDRESS}:443") in box.refusals())
