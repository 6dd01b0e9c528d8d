"""Traffic out of a box and into one, in a small internet with no route out."""

import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.contenders import SERVER_PORT, Contender
from benchmarks.timing import expect, timed
from benchmarks.traffic import BULK_BYTES, BULK_ROUNDS
from tests.support.network import isolated_world

ORIGIN = ("203.0.113.10", 8080)
CONNECTIONS = 20


class _Zeros(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        size = int(self.path[1:])
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % size + bytes(size))


@contextmanager
def small_internet() -> Iterator[None]:
    """Whatever starts inside can reach ORIGIN, and nothing real."""
    with isolated_world() as world:
        with world.outside.inside():
            origin = ThreadingHTTPServer(("", ORIGIN[1]), _Zeros)
        threading.Thread(target=origin.serve_forever, daemon=True).start()
        with origin, world.node.inside():
            yield
            origin.shutdown()


async def measure_network(contender: Contender[Any]) -> dict[str, list[float]]:
    box, address = await contender.create_published("bench-server")
    files = f"head -c {BULK_BYTES} /dev/zero >{BULK_BYTES}; printf 0 >1"
    server = f"setsid httpd -f -p {SERVER_PORT} >/dev/null 2>&1 </dev/null &"
    started = f"until nc 127.0.0.1 {SERVER_PORT} </dev/null; do sleep 0.2; done"
    await contender.run(box, ["/bin/sh", "-c", f"cd /root; {files}; {server} {started}"])

    async def fetch_in_box(size: int, count: int) -> None:
        urls = [f"http://{ORIGIN[0]}:{ORIGIN[1]}/{size}"] * count
        output = await contender.run(box, ["/bin/sh", "-c", 'wget -q -O /dev/null "$@" && echo ok', "sh", *urls])
        expect(output, "ok\n", f"{contender.name}'s download")

    async def fetch_from_box(size: int, count: int) -> None:
        for _ in range(count):
            with socket.create_connection(address) as stream, stream.makefile("rb") as answer:
                stream.sendall(b"GET /%d HTTP/1.0\r\n\r\n" % size)
                while answer.readline().strip():
                    pass
                expect(len(answer.read(size)), size, f"{contender.name}'s tunnel")

    ways: dict[str, Callable[[int, int], Awaitable[None]]] = {"Egress": fetch_in_box, "Tunnel": fetch_from_box}
    rows = {}
    for way, fetch in ways.items():
        for load, size, count in (("8 MB", BULK_BYTES, 1), (f"{CONNECTIONS} connections", 1, CONNECTIONS)):
            rows[f"{way}, {load}, ms"] = [(await timed(fetch(size, count)))[0] for _ in range(1 + BULK_ROUNDS)][1:]
    await contender.remove(box)
    return rows
