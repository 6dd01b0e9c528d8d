import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from boxwright.sdk import errors
from tests.support.waiting import eventually
from tests.test_tunnels.rig import address_of, echoed


def test_a_box_lists_its_live_ports(box):
    listed = [(each.port, each.protocol, each.address) for each in box.refresh().ports]
    assert listed == [
        (7000, "TCP", "::1"),
        (7001, "TCP", "192.0.0.2"),
        (7002, "UDP", "0.0.0.0"),
        (8000, "TCP", "127.0.0.1"),
    ]


@pytest.mark.parametrize("port", [7000, 7001])
def test_published_and_forwarded_tcp_carry_bytes_and_a_half_close(box, port):
    data, tunnel = os.urandom(3 << 20), box.expose(port, protocol="TCP", public=True)
    with box.forward(port) as forward:
        for address in (address_of(tunnel.url), forward.address) * 2:
            assert echoed(socket.create_connection(address), data) == data + b"bye"
    box.withdraw(tunnel.name)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address_of(tunnel.url))


def test_udp_keeps_datagrams_whole(box):
    with box.forward(7002, protocol="UDP") as forward, socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(60)
        for address in address_of(box.expose(7002, protocol="UDP", public=True).url), forward.address:
            for datagram in b"x", os.urandom(60000):
                client.sendto(datagram, address)
                assert client.recv(65535) == datagram


def test_a_private_port_is_not_published_and_a_conflict_is_named(box):
    assert box.expose(7000, protocol="TCP").url.endswith("/ports/connect?port=7000&protocol=TCP")
    holder = box.expose(9000, protocol="TCP", public=True)
    with pytest.raises(errors.InvalidStateError, match=f"held by the Tunnel {holder.name}"):
        box.expose(9001, protocol="TCP", public=True, published_port=holder.published_port)
    assert 9001 not in [each.port for each in box.tunnels()]


def test_a_dial_never_leaves_the_box(box):
    heard = []
    with box.forward(80, address="example", on_error=heard.append) as forward, pytest.raises(ConnectionResetError):
        socket.create_connection(forward.address).recv(1)
    assert "neither a loopback address nor the box's own" in heard[0].message


def test_disabling_ingress_cuts_and_refuses(box, visit):
    url = box.expose(8000).url
    with box.forward(7000) as forward, socket.create_connection(forward.address, 120) as connection:
        connection.sendall(b"x")
        assert connection.recv(1) == b"x"
        box.update(network={"ingress": {"mode": "Disabled"}})
        try:
            with pytest.raises(ConnectionResetError):
                connection.recv(1)
            assert "Disabled" in visit(url).text
        finally:
            box.update(network={"ingress": {"mode": "Enabled"}})
    eventually(lambda: all(each.ready for each in box.tunnels()))
    assert visit(url).status_code == 200


def test_the_command_line_exposes_withdraws_and_forwards(cluster, api_key, box, visit, tmp_path):
    program, path = Path(sys.executable).with_name("boxwright"), tmp_path / "s"
    options = {"env": os.environ | {"BOXWRIGHT_URL": cluster.url, "BOXWRIGHT_API_KEY": api_key}, "text": True}
    url = subprocess.check_output([program, "expose", box.name, "8000"], **options).strip()
    assert visit(url).status_code == 200
    subprocess.check_call([program, "withdraw", box.name, "8000"], **options)
    assert visit(url).status_code == 404
    with subprocess.Popen([program, "forward", box.name, f"{path}:7000"], stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline() == f"Forwarding {path} to port 7000\n"
            (connection := socket.socket(socket.AF_UNIX)).connect(str(path))
            assert echoed(connection, b"hi ") == b"hi bye"
        finally:
            process.terminate()
    assert not path.exists()
