"""A loopback relay in front of the real gateway, which breaks connections on demand."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, answered, doomed = self.server, 0, False
        relay.connections += 1
        with suppress(OSError), socket.create_connection(relay.gateway) as gateway:
            while data := (source := select.select([self.request, gateway], [], [])[0][0]).recv(1 << 16):
                if source is self.request:
                    relay.sent += data[:4096]
                    if relay.lose_answer_to and relay.lose_answer_to in data:
                        relay.lose_answer_to, doomed = None, True
                    gateway.sendall(data)
                    continue
                room = 0 if doomed else relay.cut_after - answered
                self.request.sendall(data[:room])
                answered += len(data)
                if len(data) > room:
                    relay.cuts += 1
                    return


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    cut_after = 1 << 60  # Bytes of answers on one connection.
    lose_answer_to = None  # The next request that has these bytes is carried out, but its answer is lost.
    connections = cuts = 0
    sent = b""


@contextmanager
def faulty_network(gateway_url):
    with Relay(("127.0.0.1", 0), _Connection) as relay:
        relay.gateway = urlsplit(gateway_url).hostname, urlsplit(gateway_url).port
        relay.url = f"http://127.0.0.1:{relay.server_address[1]}"
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        yield relay
        relay.shutdown()
