"""Ports that the host listens on, inside the workload."""

import itertools
import select
import socket

from boxwright.guest.bridge import Bridge
from boxwright.guest.connection import Connection
from boxwright.guest.server import Handler
from boxwright.guest.workload import Workload
from boxwright.protocol import errors
from boxwright.protocol.codec import Message
from boxwright.protocol.errors import GuestError
from boxwright.protocol.listeners import Answer, Arrival, Listen, Listening
from boxwright.protocol.messages import Done
from boxwright.protocol.ports import Connected

_MOST_UNANSWERED = 128  # on one port; more are closed at once


def handlers(workload: Workload) -> dict[type[Message], Handler]:
    listeners = _Listeners(workload)
    return {Listen: listeners.listen, Answer: listeners.answer}


class _Listeners:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._numbers = itertools.count()
        self._unanswered: dict[int, dict[int, socket.socket]] = {}  # By port, then by number.

    def listen(self, request: Listen, connection: Connection) -> Done:
        self._workload.enter()
        with socket.create_server((b"127.0.0.1", request.port)) as listener:
            listener.setblocking(False)
            port = listener.getsockname()[1]
            waiting = self._unanswered[port] = {}
            try:
                connection.send(Listening(port=port))
                while True:
                    try:
                        stream, _ = listener.accept()
                    except BlockingIOError:
                        connection.sleep(until=(listener.fileno(), select.POLLIN))
                        continue
                    if len(waiting) < _MOST_UNANSWERED:
                        waiting[number := next(self._numbers)] = stream
                        connection.send(Arrival(number=number))
                    else:
                        stream.close()
            finally:
                del self._unanswered[port]  # Which closes them.

    def answer(self, request: Answer, connection: Connection) -> Done:
        if not (stream := self._unanswered.get(request.port, {}).pop(request.arrival, None)):
            raise GuestError(errors.PORT_CLOSED, f"the connection to port {request.port} is gone")
        with stream:
            stream.setblocking(False)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.send(Connected())
            Bridge(connection.socket, stream).run()
        return Done()
