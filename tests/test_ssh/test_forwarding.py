import os
import socket

import pytest

from tests.test_ssh.openssh import TIMEOUT

ECHO = """
import socket
server = socket.create_server(("127.0.0.1", 7000))
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read())
"""


@pytest.fixture(scope="module")
def echo(box):
    """Answers only once the client has ended its side."""
    server = box.exec(["python3", "-c", ECHO], background=True)
    box.wait_for_port(7000)
    yield
    server.kill()


def test_a_local_port_reaches_the_box(admin, echo, tmp_path):
    data = os.urandom(1 << 20)
    with admin.session("-L", f"{tmp_path}/s:localhost:7000"), socket.socket(socket.AF_UNIX) as client:
        client.connect(f"{tmp_path}/s")
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == data


def test_the_gateways_own_loopback_is_out_of_reach(admin):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        result = admin.run("ssh", "-W", f"127.0.0.1:{ours.getsockname()[1]}", "box", code=255)
    assert b"nothing in the box listens" in result.stderr


def test_a_port_in_the_box_reaches_the_client(alice):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        ours.settimeout(TIMEOUT)
        forward = f"7001:127.0.0.1:{ours.getsockname()[1]}"
        with alice.started("-R", forward, "box", "exec 3<>/dev/tcp/127.0.0.1/7001; echo ping >&3; cat <&3") as ssh:
            with ours.accept()[0] as peer:
                assert peer.recv(5, socket.MSG_WAITALL) == b"ping\n"
                assert b"forwarding failed" in alice.run("ssh", "-R", forward, "box", "true", code=255).stderr
                peer.sendall(b"pong")
            assert ssh.stdout.read() == b"pong"
