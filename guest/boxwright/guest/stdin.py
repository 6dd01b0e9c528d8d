"""A process's input, written at each writer's own offset so that a repeated write changes nothing."""

import errno
import os
import select
import termios
import threading
from dataclasses import dataclass

from boxwright.guest.connection import Connection
from boxwright.guest.launch import resize
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import Terminal, WriteInput

_END_OF_FILE_KEY = b"\x04"
_LINE_ENDS = b"\n\r" + _END_OF_FILE_KEY
_LOCAL_MODES = 3  # In a terminal's attributes.
_MAX_WRITERS = 1024


@dataclass
class _Writer:
    written: int = 0
    ended_at: int | None = None


class Stdin:
    def __init__(self, descriptor: int | None, *, terminal: bool) -> None:
        self._descriptor = descriptor
        self._terminal = terminal
        self._mid_line = False
        self._writers: dict[str, _Writer] = {}  # The latest to write is last.
        self._lock = threading.Lock()  # Never held while waiting.

    def write(self, request: WriteInput, connection: Connection) -> int:
        """Returns how much that writer has written in all."""
        writer, offset = self._writer(request.writer), request.offset
        if offset is not None and offset > writer.written:
            message = f"stdin has {writer.written} bytes from this writer, so cannot go on at {offset}"
            raise GuestError(errors.INVALID, message)
        for data in connection.content():
            self._send(data, writer, offset, connection)
            if offset is not None:
                offset += len(data)
        # A terminal stays open, so a repeated end would also end the next program that reads it.
        if request.close and (offset is None or offset != writer.ended_at):
            self._end(connection)
            writer.ended_at = offset
        return writer.written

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

    def _writer(self, name: str) -> _Writer:
        with self._lock:
            writer = self._writers[name] = self._writers.pop(name, _Writer())
            if len(self._writers) > _MAX_WRITERS:
                del self._writers[next(iter(self._writers))]
            return writer

    def _send(self, data: bytes, writer: _Writer, offset: int | None, connection: Connection) -> None:
        view = memoryview(data)
        while view:
            with self._lock:
                if offset is not None:
                    view, offset = view[writer.written - offset :], writer.written
                    if not view:
                        return
                if (descriptor := self._descriptor) is None:
                    raise BrokenPipeError(errno.EPIPE, "the process's stdin is closed")
                try:
                    count = os.write(descriptor, view)
                    self._mid_line = view[count - 1] not in _LINE_ENDS
                except BlockingIOError:
                    count = 0
                writer.written += count
            view = view[count:]
            if offset is not None:
                offset += count
            if view:
                connection.sleep(1, until=(descriptor, select.POLLOUT))

    def _end(self, connection: Connection) -> None:
        with self._lock:
            presses = 0
            if self._terminal and self._descriptor is not None:
                # In the middle of a line, the first press only hands that line over.
                by_lines = termios.tcgetattr(self._descriptor)[_LOCAL_MODES] & termios.ICANON
                presses = 2 if self._mid_line and by_lines else 1
        if presses:
            self._send(_END_OF_FILE_KEY * presses, _Writer(), None, connection)
        else:
            self.abandon()
