"""Runs inside a box: HTTP on 8000, TCP echo on [::1]:7000 and on the box's own address at 7001, UDP echo on 7002."""

import base64
import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            accept = base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest())
            self.wfile.write(b"HTTP/1.1 101 \r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %b\r\n\r\n" % accept)
            self.wfile.flush()
            _, size, *mask = self.rfile.read(6)
            text = bytes(byte ^ mask[n % 4] for n, byte in enumerate(self.rfile.read(size & 127)))
            self.wfile.write(bytes([0x81, len(text)]) + text.upper())
            self.close_connection = True
        elif self.path == "/cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
            self.close_connection = True
        elif self.path.startswith("/zeros/"):
            self.answer(bytes(int(self.path.removeprefix("/zeros/"))))
        else:
            self.answer(json.dumps({"path": self.path, "headers": dict(self.headers)}).encode())

    def do_POST(self):
        self.answer(self.rfile.read(int(self.headers["Content-Length"])))

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Set-Cookie", "app=1; Domain=localhost")
        self.send_header("Set-Cookie", "boxwright-tunnel=planted")
        self.send_header("X-Accel-Redirect", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def echo(connection):
    with connection:
        while data := connection.recv(1 << 18):
            connection.sendall(data)
        connection.sendall(b"bye")


def accept(listener):
    while True:
        threading.Thread(target=echo, args=[listener.accept()[0]]).start()


def echo_datagrams(listener):
    while True:
        listener.sendto(*listener.recvfrom(65535))


if __name__ == "__main__":
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("0.0.0.0", 7002))
    threading.Thread(target=echo_datagrams, args=[udp]).start()
    threading.Thread(target=accept, args=[socket.create_server(("::1", 7000), family=socket.AF_INET6)]).start()
    threading.Thread(target=accept, args=[socket.create_server(("192.0.0.2", 7001))]).start()
    ThreadingHTTPServer(("127.0.0.1", 8000), Site).serve_forever()
