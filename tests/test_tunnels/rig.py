"""A box with servers in it, and ways to talk to them."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit


def serving_box(client, name):
    """It has no network, which tunnels must not need."""
    return client.boxes.create(
        name,
        files=[{"path": "/servers.py", "content": Path(__file__).with_name("servers.py").read_text()}],
        command=["python3", "/servers.py"],
        readiness={"port": 8000},
        network={"egress": {"mode": "None"}},
        wait=3000,
    )


def address_of(url):
    return urlsplit(url).hostname, urlsplit(url).port


def echoed(connection, data):
    """Send it all, end that direction, and read to the end."""

    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    with connection, ThreadPoolExecutor(1) as thread, connection.makefile("rb") as answer:
        thread.submit(send)
        return answer.read()
