"""Carries one of the workload's connections over one of the host's, as `Dial` describes."""

import contextlib
import select
import socket
from collections import deque

from boxwright.guest.connection import HostGoneError
from boxwright.protocol import frames
from boxwright.protocol.codec import encode
from boxwright.protocol.errors import ProtocolError
from boxwright.protocol.frames import Kind
from boxwright.protocol.parser import Chunk, Parser
from boxwright.protocol.ports import Datagrams, EndOfData, pack_datagram

# Plain numbers, since arithmetic on the enums costs more than the system call.
_NO_WAIT = int(socket.MSG_DONTWAIT)
_HUNG_UP = select.POLLRDHUP | select.POLLHUP | select.POLLERR
_READABLE = select.POLLIN | select.POLLHUP | select.POLLERR


class Bridge:
    """One thread serves both directions. Neither side is read while the other has yet to take what it last sent."""

    def __init__(self, host: socket.socket, port: socket.socket) -> None:
        self._host = host
        self._port = port
        self._parser = Parser()
        self._to_host = memoryview(b"")
        self._to_port: deque[memoryview] = deque()
        self._host_ended = False
        self._port_ended = False
        self._reset = False

    def run(self) -> None:
        host, port = self._host.fileno(), self._port.fileno()
        while self._to_host or self._to_port or not (self._host_ended and self._port_ended):
            waiting = select.poll()
            waiting.register(host, _HUNG_UP | _interest(not (self._to_port or self._host_ended), bool(self._to_host)))
            if wanted := _interest(not (self._to_host or self._port_ended), bool(self._to_port)):
                waiting.register(port, wanted)
            for descriptor, events in waiting.poll():
                if descriptor == port:
                    if events & _READABLE and not (self._to_host or self._port_ended):
                        self._read_port()
                elif events & _HUNG_UP:
                    raise HostGoneError
                elif events & select.POLLIN:
                    self._read_host()
            if self._to_port:
                self._write_port()
            if self._to_host:
                self._write_host()

    def _read_host(self) -> None:
        try:
            self._parser.feed(self._host.recv(frames.CHUNK_SIZE))
        except OSError:
            raise HostGoneError from None
        while self._parser.backlog:
            for item in self._parser.parse():
                if isinstance(item, Chunk):
                    self._pass_on(item.data)
                elif isinstance(item, EndOfData):
                    self._host_ended = True
                    self._end_input()
                else:
                    raise ProtocolError(f"expected data, got {type(item).__name__}")

    def _write_host(self) -> None:
        try:
            self._to_host = self._to_host[self._host.send(self._to_host, _NO_WAIT) :]
        except BlockingIOError:
            pass
        except OSError:
            raise HostGoneError from None

    def _pass_on(self, data: memoryview) -> None:
        self._to_port.append(data)

    def _end_input(self) -> None:
        if not self._to_port:
            with contextlib.suppress(OSError):
                self._port.shutdown(socket.SHUT_WR)

    def _read_port(self) -> None:
        try:
            data = self._port.recv(frames.CHUNK_SIZE, _NO_WAIT)
        except BlockingIOError:
            return
        except OSError:
            data, self._reset = b"", True
        if data:
            self._to_host = _framed(data)
        else:
            self._end_output()

    def _end_output(self) -> None:
        self._port_ended = True
        self._to_host = memoryview(bytes(self._to_host) + encode(EndOfData(reset=self._reset)))

    def _write_port(self) -> None:
        try:
            while self._to_port:
                sent = self._port.send(self._to_port[0], _NO_WAIT)
                if rest := self._to_port.popleft()[sent:]:
                    self._to_port.appendleft(rest)
        except BlockingIOError:
            return
        except OSError:
            # What the workload said before it stopped listening is still worth delivering.
            self._to_port.clear()
            self._reset = True
            if self._port_ended:
                self._end_output()
        if self._host_ended:
            self._end_input()


class DatagramBridge(Bridge):
    """As on any network, a datagram that finds no room or no listener is dropped."""

    def __init__(self, host: socket.socket, port: socket.socket) -> None:
        super().__init__(host, port)
        self._datagrams = Datagrams()

    def _pass_on(self, data: memoryview) -> None:
        for datagram in self._datagrams.feed(data):
            with contextlib.suppress(OSError):
                self._port.send(datagram, _NO_WAIT)

    def _end_input(self) -> None:
        self._end_output()

    def _read_port(self) -> None:
        with contextlib.suppress(OSError):
            self._to_host = _framed(pack_datagram(self._port.recv(0xFFFF, _NO_WAIT)))


def _interest(read: bool, write: bool) -> int:
    return select.POLLIN * read | select.POLLOUT * write


def _framed(data: bytes) -> memoryview:
    return memoryview(frames.header(Kind.DATA, len(data)) + data)
