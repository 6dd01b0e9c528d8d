"""Each kind of tunnel beside a direct connection: `python -m benchmarks.tunnels`, as root.

The direct connection is made inside the box, to the same server, so both include that server's share of the VM.
"""

import inspect
import socket
from urllib.parse import urlsplit

from boxwright.sdk import Client
from tests.support.whole_cluster import whole_cluster
from tests.test_tunnels.rig import address_of, serving_box


def measure(address, root):
    """It also runs in the box, so it needs nothing around it."""
    import statistics
    import time

    def median_seconds(action, rounds):
        def timed():
            started = time.perf_counter()
            action()
            return time.perf_counter() - started

        return statistics.median(timed() for _ in range(rounds))

    def get(stream, size, connection="keep-alive"):
        stream.sendall(f"GET {root}zeros/{size} HTTP/1.1\r\nHost: box\r\nConnection: {connection}\r\n\r\n".encode())
        with stream.makefile("rb") as answer:
            assert b" 200 " in answer.readline()
            while answer.readline().strip():
                pass
            assert len(answer.read(size)) == size

    def connect_and_get():
        with socket.create_connection(address) as stream:
            get(stream, 1, "close")

    with socket.create_connection(address) as kept:
        request, download = median_seconds(lambda: get(kept, 1), 200), median_seconds(lambda: get(kept, 16 << 20), 3)
    rate = 1 / median_seconds(connect_and_get, 100)
    return f"download {16 / download:.0f} MiB/s, new connections {rate:.0f} a second, request {request * 1000:.2f} ms"


def main():
    with whole_cluster() as cluster, Client(url=cluster.url, api_key=cluster.api_key) as client:
        box = serving_box(client, "servers")
        inside = f"import socket\n{inspect.getsource(measure)}\nprint(measure(('127.0.0.1', 8000), '/'), end='')"
        print(f"direct: {box.exec(['python3', '-c', inside]).check().stdout}")
        link = box.expose(8000).url
        print(f"HTTP link: {measure(address_of(link), urlsplit(link).path)}")
        print(f"published TCP: {measure(address_of(box.expose(8000, protocol='TCP', public=True).url), '/')}")
        with box.forward(8000) as forward:
            print(f"forwarded: {measure(forward.address, '/')}")


if __name__ == "__main__":
    main()
