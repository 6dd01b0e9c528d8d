"""Loopback ports for the cluster's servers."""

import socket

from boxwright.local.home import Home, write_private
from boxwright.local.processes import Processes

LOOPBACK = "127.0.0.1"


def port_for(component: str, home: Home, processes: Processes, purpose: str = "") -> int:
    """The port that the component had before, so that clients need no news, unless another program has taken it."""
    record = home.private("run") / f"{component}{purpose}.port"
    port = int(record.read_text() or 0) if record.exists() else 0
    if port and processes.pid(component):
        return port
    try:
        port = _try_binding(port)
    except OSError:
        port = _try_binding(0)
    write_private(record, str(port))
    return port


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def _try_binding(port: int) -> int:
    with socket.create_server((LOOPBACK, port)) as server:
        return int(server.getsockname()[1])
