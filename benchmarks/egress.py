"""The relay beside a direct connection: `python -m benchmarks.egress`, as root.

It runs in the tests' isolated network, with a namespace in place of the VM, so it measures the relay and no VMM.
"""

import socket
import ssl
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from boxwright.crds.network_settings import NetworkLimits
from tests.support.network import isolated_world
from tests.support.origin import ORIGIN_CA, web_origin
from tests.test_egress.rig import Box, Node, port_of

ADDRESS = "203.0.113.10"
MIB = 1 << 20


def median_seconds(action, rounds):
    def timed():
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return statistics.median(timed() for _ in range(rounds))


def download_speed(namespace, listener, mebibytes=512):
    def send():
        with listener.accept()[0] as origin:
            chunk = bytes(MIB)
            for _ in range(mebibytes):
                origin.sendall(chunk)

    def download():
        with ThreadPoolExecutor() as threads, namespace.connect(ADDRESS, port_of(listener)) as client:
            threads.submit(send)
            buffer = bytearray(MIB)
            while client.recv_into(buffer):
                pass

    return f"{mebibytes / median_seconds(download, 3):.0f} MiB/s"


def connection_rate(namespace, listener):
    def connect():
        with socket.create_connection((ADDRESS, port_of(listener))):
            listener.accept()[0].close()

    with namespace.inside():
        return f"{1 / median_seconds(connect, 2000):.0f} a second"


def https_latency(namespace, certificates, authorization):
    context = ssl.create_default_context(cadata=certificates)

    def connect():
        stream = namespace.connect(ADDRESS, 443)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(stream, server_hostname="api.test")

    def request(stream):
        stream.sendall(f"GET /note HTTP/1.1\r\nHost: api.test\r\nAuthorization: {authorization}\r\n\r\n".encode())
        while not stream.recv(4096).endswith(b"noted"):
            pass

    def connect_and_request():
        with connect() as stream:
            request(stream)

    with connect() as kept:
        again = median_seconds(lambda: request(kept), 2000)
    return f"first request {median_seconds(connect_and_request, 200) * 1000:.2f} ms, each next {again * 1000:.2f} ms"


def main():
    with ExitStack() as stack:
        keep = stack.enter_context
        folder, world = Path(keep(tempfile.TemporaryDirectory())), keep(isolated_world())
        node = keep(Node(world, folder, trusted_cas=[ORIGIN_CA], limits=NetworkLimits(connections_per_second=10**6)))
        box, listener = keep(Box(node)).apply(), keep(world.outside.listen(ADDRESS))
        keep(web_origin(world, folder))
        for way, namespace in (("direct", world.node), ("relayed", box.guest)):
            print(f"{way}: download {download_speed(namespace, listener)}")
            print(f"{way}: new connections {connection_rate(namespace, listener)}")
            print(f"{way}: HTTPS {https_latency(namespace, ORIGIN_CA, 'none')}")
        told = box.apply(secrets={"KEY": ("dummy", "api.test")}).told
        print(f"with a secret: HTTPS {https_latency(box.guest, told.certificates, told.env['KEY'])}")


if __name__ == "__main__":
    main()
