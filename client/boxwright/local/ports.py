"""Loopback ports for the cluster's servers."""

import errno
import secrets
import socket

from boxwright.local.home import Home, write_private
from boxwright.local.processes import Processes

LOOPBACK = "127.0.0.1"
_PORTS = range(10_000, 20_000)  # The kernel could give one of its own range away before the server binds it.


def port_for(component: str, home: Home, processes: Processes, purpose: str = "") -> int:
    """The port that the component had before, so that clients need no news, unless another program has taken it."""
    record = home.private("run") / f"{component}{purpose}.port"
    port = int(record.read_text() or 0) if record.exists() else 0
    if port and processes.pid(component):
        return port
    taken = {int(each.read_text() or 0) for each in record.parent.glob("*.port") if each != record}
    while not port or port in taken or not _is_free(port):
        port = secrets.choice(_PORTS)
    write_private(record, str(port))
    return port


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
