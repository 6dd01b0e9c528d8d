"""The workload's own ports."""

import socket
import time
from functools import partial

from boxwright.guest.connection import Connection
from boxwright.guest.server import Handler
from boxwright.guest.workload import Workload
from boxwright.protocol import errors
from boxwright.protocol.codec import Message
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import Done, WaitForPort

_LOOPBACKS = ((socket.AF_INET, b"127.0.0.1"), (socket.AF_INET6, b"::1"))


def handlers(workload: Workload) -> dict[type[Message], Handler]:
    return {WaitForPort: partial(_wait_for_port, workload)}


def _wait_for_port(workload: Workload, request: WaitForPort, connection: Connection) -> Done:
    workload.enter()
    started = time.monotonic()
    while not any(_accepts(family, address, request.port) for family, address in _LOOPBACKS):
        waited = time.monotonic() - started
        if waited >= request.timeout:
            raise GuestError(errors.TIMED_OUT, f"nothing listens on port {request.port} after {request.timeout:g}s")
        connection.sleep(min(0.01 + waited / 20, 0.25))
    return Done()


def _accepts(family: int, address: bytes, port: int) -> bool:
    with socket.socket(family) as probe:
        probe.settimeout(1)
        # A probe whose own port happens to be the one it dials connects to itself.
        return probe.connect_ex((address, port)) == 0 and probe.getsockname()[1] != port
