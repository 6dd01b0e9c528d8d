"""A gateway whose node is a mock. It hands over a scripted guest for one box, and the real one for any other."""

import contextlib
import json
import random
import socket
import socketserver
import tempfile
import threading
from pathlib import Path

import httpx
import pytest

from boxwright.api import limits
from boxwright.protocol import messages
from boxwright.protocol.codec import encode
from boxwright.protocol.frames import Kind, header
from tests.support.waiting import eventually
from tests.test_gateway.conftest import second_gateway
from tests.test_gateway.rest import FRAMES, Output

TRUE = {"json": {"command": "true"}, "headers": {"Accept": FRAMES}}


class MockNode(socketserver.StreamRequestHandler):
    real_sockets = hostile_uid = script = None

    def handle(self):
        request = self.rfile.readline()
        if json.loads(request)["uid"] == self.hostile_uid:
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self.request, [b"{}\n"], [theirs.fileno()])
            with ours, contextlib.suppress(OSError):
                ours.recv(65536)
                MockNode.script(ours)
        else:
            with socket.socket(socket.AF_UNIX) as real:
                real.connect(str(self.real_sockets / Path(self.server.server_address).name))
                real.sendall(request)
                answer, (descriptor,), _, _ = socket.recv_fds(real, 4096, 1)
            with socket.socket(fileno=descriptor):
                socket.send_fds(self.request, [answer], [descriptor])


@pytest.fixture(scope="module")
def hostile(api):
    box = api.create()
    yield box
    api.delete(box)


@pytest.fixture(scope="module")
def gateway(cluster, api, hostile):
    MockNode.real_sockets, MockNode.hostile_uid = cluster.home.private("run"), api.ok("GET", hostile)["uid"]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for node in cluster.nodes:
            server = stack.enter_context(socketserver.ThreadingUnixStreamServer(f"{folder}/{node}.sock", MockNode))
            server.daemon_threads = True
            server.socket.listen(1024)
            threading.Thread(target=server.serve_forever, args=[0.05]).start()
            stack.callback(server.shutdown)
        unlimited = httpx.Limits(max_connections=None)
        yield stack.enter_context(second_gateway(cluster, api, folder, socket_dir=folder, limits=unlimited))


def message(payload):
    return header(Kind.MESSAGE, len(payload)) + payload


@pytest.mark.parametrize(
    "garbage",
    [
        b"\xff" * 64,
        b"\0\xff\xff\xff\xff",
        message(b"not json"),
        message(b"[" * 100_000),
        message(b'["Progress", {"offset": "x"}]'),
        encode(messages.Gap(size=-1)),
        encode(messages.Ping()),
        encode(messages.Failure(code="Odd", message="\udc80" * 100_000)),
    ],
    ids=range(8),
)
def test_garbage_is_a_fault_of_that_box(gateway, hostile, box, garbage):
    MockNode.script = lambda guest: guest.sendall(garbage)
    assert gateway.refused("POST", f"{hostile}/exec", **TRUE)["reason"] == "guest_fault"
    for route in ("files/content", "files/stat", "files/list"):
        assert gateway.refused("GET", f"{hostile}/{route}", params={"path": "/"})["reason"] == "guest_fault"
    assert gateway.run(box, "echo fine").stdout == b"fine\n"


def test_absurd_values_are_passed_on_harmlessly(gateway, hostile):
    ending = messages.Exit(code=None, signal=None, timed_out=False, time=-1e308)
    numbers = {"started": 1e308, "restarts": -1, "output_size": -1, "revision": 0}
    process = messages.ProcessInfo(id="\udc80", argv=[], exit=ending, finished=True, terminal=False, **numbers)
    MockNode.script = lambda guest: guest.sendall(encode(messages.Progress(process=process, offset=-5)))
    assert Output().add(gateway.post(f"{hostile}/exec", **TRUE)).end["execution"]["execution_id"] == "?"


def test_a_download_that_breaks_off_never_looks_whole(gateway, hostile):
    MockNode.script = lambda guest: guest.sendall(header(Kind.DATA, 100) + random.Random(1).randbytes(50))
    assert gateway.get(f"{hostile}/files/content", params={"path": "/a"}).json()["error"]["reason"] == "unavailable"

    # Too much to hold back, so the answer has begun by the time that it breaks.
    MockNode.script = lambda guest: guest.sendall(header(Kind.DATA, 4 << 20) + bytes(3 << 20))
    with pytest.raises(httpx.TransportError):
        gateway.get(f"{hostile}/files/content", params={"path": "/a"})


def test_a_flood_starves_no_other_box_and_stops_at_the_limit(gateway, hostile, box):
    def flood(guest):
        guest.sendall(header(Kind.STDOUT, 1) + b"x")
        flooding.wait()
        while True:
            guest.sendall(header(Kind.STDOUT, 0) * 10_000)

    MockNode.script, flooding = flood, threading.Event()
    with contextlib.ExitStack() as streams:
        streams.callback(flooding.set)
        for _ in range(limits.REQUESTS_PER_BOX):
            assert streams.enter_context(gateway.stream("POST", f"{hostile}/exec", **TRUE)).status_code == 200
        assert gateway.refused("POST", f"{hostile}/exec", **TRUE)["status"] == 429
        flooding.set()
        assert all(gateway.run(box, "echo fine").stdout == b"fine\n" for _ in range(5))
    MockNode.script = lambda guest: guest.sendall(b"\xff" * 5)
    eventually(lambda: gateway.refused("POST", f"{hostile}/exec", **TRUE)["status"] == 502)


@pytest.mark.parametrize("sent", [(2 << 20) - 1, (2 << 20) + 1, 3 << 20])
def test_a_large_file_comes_at_its_stated_size_or_fails(gateway, hostile, sent):
    file = messages.FileInfo(path="/a", type="file", size=2 << 20, mode=0, uid=0, gid=0, modified=0, target=None)
    answer = encode(file) + header(Kind.DATA, sent) + bytes(sent) + encode(messages.Done())
    MockNode.script = lambda guest: guest.sendall(answer)
    with pytest.raises(httpx.TransportError) if sent < file.size else contextlib.nullcontext():
        assert gateway.get(f"{hostile}/files/content", params={"path": "/a"}).content == bytes(file.size)
