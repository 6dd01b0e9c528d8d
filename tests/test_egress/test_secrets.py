"""Placeholders in the guest, and values at the secret's hosts alone."""

import http.client
import os
import socket
import ssl
from contextlib import suppress

import pytest

from tests.support.origin import ORIGIN_CA, basic
from tests.support.waiting import eventually
from tests.test_egress.rig import Box, open_files, read_to_end

VALUE = "dummy/value+1"
SECRETS = {"KEY": (VALUE, "api.test")}


def tls_to(box, name="api.test", *, trusting=None):
    context = ssl.create_default_context(cadata=trusting or box.told.certificates)
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # As Python 3.13 does by default.
    return context.wrap_socket(box.guest.connect("203.0.113.10", 443), server_hostname=name)


@pytest.fixture
def client(keep):
    def client(box, name="api.test"):
        connection = http.client.HTTPConnection(name)
        connection.auto_open, connection.sock = False, keep(tls_to(box, name))
        return connection

    return client


@pytest.fixture
def key(box, origin):
    return box.apply(secrets=SECRETS).told.env["KEY"]


def fetch(connection, authorization, path="/note", method="GET", body=None, **headers):
    connection.request(method, path, body, {"Authorization": authorization, **headers})
    response = connection.getresponse()
    response.body = response.read()
    return response


@pytest.mark.parametrize("only_in_header", [False, True])
def test_a_secret_with_a_header_goes_to_its_host_unasked(box, origin, client, only_in_header):
    box.apply(secrets=SECRETS, header={"name": "Authorization", "prefix": "Bearer "}, only_in_header=only_in_header)
    fetch(client(box), "the guest's own")
    assert [request.headers["Authorization"] for request in origin.seen] == [f"Bearer {VALUE}"]


def test_one_connection_swaps_headers_leaves_bodies_and_follows_rotation(box, origin, key, client):
    connection = client(box)
    fetch(connection, f"Bearer {key}")
    fetch(connection, basic("me", key))
    connection.sock.sendall(f"GET /note HTTP/1.1\r\nHost: api.test\r\nAuthorization: {key[:9]}".encode())
    connection.sock.sendall(f"{key[9:]}\r\n\r\n".encode())
    (response := http.client.HTTPResponse(connection.sock)).begin()
    response.read()
    assert fetch(connection, key, method="POST", body=key).body == key.encode()
    box.apply(secrets={"KEY": ("a longer second value", "api.test")})
    fetch(connection, key)
    box.apply()
    fetch(connection, key)
    received = [request.headers["Authorization"] for request in origin.seen]
    assert received == [f"Bearer {VALUE}", basic("me", VALUE), VALUE, VALUE, "a longer second value", key]


def test_other_hosts_and_plain_http_are_not_intercepted(box, origin, key, client, keep):
    keep(tls_to(box, "other.test", trusting=ORIGIN_CA))
    with pytest.raises(ssl.SSLCertVerificationError):
        tls_to(box, "api.test", trusting=ORIGIN_CA)
    fetch(client(box, "other.test"), key)
    plain = http.client.HTTPConnection("api.test")
    plain.sock = keep(box.guest.connect("203.0.113.10", 80))
    fetch(plain, key)
    assert [request.headers["Authorization"] for request in origin.seen] == [key, key]


def test_a_secret_goes_to_its_own_hosts_and_from_its_own_box(node, box, origin, key, client, keep):
    neighbour = keep(Box(node)).apply(secrets={"KEY": ("theirs", "other.test"), "B": ("b", "api.test")}, seed="a7" * 32)
    fetch(client(neighbour), key)
    assert origin.seen[-1].headers["Authorization"] == key
    with pytest.raises(ssl.SSLCertVerificationError):
        tls_to(neighbour, trusting=box.told.certificates)


def test_a_fork_is_told_what_its_parent_was(node, box, key, keep):
    assert keep(Box(node)).apply(secrets=SECRETS).told == box.told


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"Host": "other.test"}, 421),
        ({"path": "https://other.test/", "Host": "api.test"}, 421),
        ({"method": "TRACE"}, 405),
    ],
)
def test_a_request_that_could_carry_the_value_elsewhere_is_not_sent(box, origin, key, client, request_, status):
    assert fetch(client(box), key, **request_).status == status
    assert origin.seen == []


def test_an_origin_with_the_wrong_certificate_gets_nothing(box, origin, key, client):
    origin.certified_name = "other.test"
    response = fetch(client(box), key)
    assert (response.status, origin.seen) == (502, [])
    assert b"certificate of api.test is not trusted" in response.body
    eventually(lambda: ("UntrustedOrigin", "https", "api.test") in box.refusals())


def test_a_value_in_response_headers_turns_back_into_the_placeholder(box, key, client):
    connection = client(box)
    for authorization in (f"Bearer {key}", basic("me", key)):
        assert fetch(connection, authorization, "/mirror").headers["X-Mirror"].rstrip("=") == authorization.rstrip("=")
    # As servers do with the header names of a CORS request.
    assert fetch(connection, key, "/mirror").headers["X-Loud"] == key


def test_a_reply_streams(world, box, origin, key, client):
    (connection := client(box)).request("GET", "/drip")
    response = connection.getresponse()
    assert response.readline() == b"first\n"
    world.servers.loop.call_soon_threadsafe(origin.go_on.set)
    assert response.read() == b"second\n"


def test_large_chunked_and_bodiless_exchanges_keep_their_framing(box, key, client):
    connection, data = client(box), os.urandom(4 << 20)
    assert fetch(connection, key, method="PUT", body=iter([data, data])).body == data * 2
    assert fetch(connection, key, method="HEAD").status == 200
    assert fetch(connection, key, method="PUT", body=data, Expect="100-continue", Connection="close").body == data


def test_an_answer_that_comes_before_the_upload_ends_is_heard(box, key, keep):
    stream = keep(tls_to(box))
    stream.sendall(b"PUT /early HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1000000\r\n\r\nonly a little")
    assert read_to_end(stream).endswith(b"too much")


def test_connections_that_end_at_any_stage_leave_nothing_open(node, box, origin, key, client):
    before = open_files(worker := node.worker_pids()[0])
    for request in (b"", b"GET /dr", b"nonsense\r\n\r\n", b"GET /drip HTTP/1.1\r\nHost: api.test\r\n\r\n"):
        with tls_to(box) as stream:
            stream.sendall(request)
    for hello in (b"\x16", b"\x16\x03\x01\x02\x00\x01", b"\x16\x03\x01\x00\x04junk"):
        with box.guest.connect("203.0.113.10", 443) as stream:
            stream.sendall(hello)
    eventually(lambda: open_files(worker) <= before)
    assert fetch(client(box), key).status == 200


def test_a_hello_that_comes_in_pieces_is_still_intercepted(box, key, keep):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    context = ssl.create_default_context(cadata=box.told.certificates.replace(ORIGIN_CA, ""))
    session, stream = (
        context.wrap_bio(incoming, outgoing, server_hostname="api.test"),
        box.guest.connect("203.0.113.10", 443),
    )
    keep(stream).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        with suppress(ssl.SSLWantReadError):
            session.do_handshake()
            break
        for byte in outgoing.read():
            stream.send(bytes([byte]))
        incoming.write(stream.recv(65536))
    assert session.getpeercert()["subjectAltName"] == (("DNS", "api.test"),)


def test_the_value_is_on_no_disk(node, box, key, client):
    fetch(client(box), key)
    files = [path for path in node.state.rglob("*") if path.is_file()]
    assert files
    assert not any(VALUE.encode() in path.read_bytes() for path in files)
