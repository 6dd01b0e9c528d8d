"""A process's input, written by offset so that a repeated write changes nothing."""

import errno
import os
import select
import threading

from boxwright.guest.connection import Connection
from boxwright.guest.launch import resize
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import Terminal

_END_OF_FILE_KEY = b"\x04"


class Stdin:
    def __init__(self, descriptor: int | None, *, terminal: bool) -> None:
        self.written = 0
        self._descriptor = descriptor
        self._terminal = terminal
        self._lock = threading.Lock()  # Never held while waiting.

    def write(self, data: bytes, offset: int | None, connection: Connection) -> None:
        view = memoryview(data)
        while view:
            with self._lock:
                if offset is not None:
                    if offset > self.written:
                        raise GuestError(errors.INVALID, f"stdin has {self.written} bytes, so cannot go on at {offset}")
                    view, offset = view[self.written - offset :], self.written
                    if not view:
                        return
                if (descriptor := self._descriptor) is None:
                    raise BrokenPipeError(errno.EPIPE, "the process's stdin is closed")
                try:
                    count = os.write(descriptor, view)
                except BlockingIOError:
                    count = 0
                self.written += count
            view = view[count:]
            if offset is not None:
                offset += count
            if view:
                connection.sleep(1, until=(descriptor, select.POLLOUT))

    def end(self, connection: Connection) -> None:
        if self._terminal and self._descriptor is not None:
            self.write(_END_OF_FILE_KEY, None, connection)
        else:
            self.abandon()

    def resize(self, size: Terminal) -> None:
        with self._lock:
            if not self._terminal:
                raise GuestError(errors.INVALID, "the process has no terminal")
            if self._descriptor is not None:
                resize(self._descriptor, size)

    def abandon(self) -> None:
        with self._lock:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None
