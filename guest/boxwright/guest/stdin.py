"""A process's input, written at each writer's own offset so that a repeated write changes nothing."""

import errno
import os
import select
import termios
import threading
import time
from dataclasses import dataclass

from boxwright.guest.connection import Connection
from boxwright.guest.launch import resize, terminal_number
from boxwright.guest.output import OutputLog
from boxwright.linux.blocking import pipe_name, terminal_name
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import PROMPT_SIZE, Prompt, Terminal, WriteInput

_END_OF_FILE_KEY = b"\x04"
_LINE_ENDS = b"\n\r" + _END_OF_FILE_KEY
_LOCAL_MODES = 3  # In a terminal's attributes.
_MAX_WRITERS = 1024
_DELIVERY_SECONDS = 0.1  # A terminal passes input on a moment after the write.


@dataclass
class _Writer:
    written: int = 0
    ended_at: int | None = None


class Stdin:
    def __init__(self, descriptor: int | None, log: OutputLog, *, terminal: bool) -> None:
        self.written = 0
        self._descriptor = descriptor
        self._log = log
        self._terminal = terminal
        self._mid_line = False
        self._written_at = 0.0
        self._answered_at = 0  # How much output there was before the last line of input.
        self._echo = b""  # What a terminal shows of that line.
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

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    def name(self) -> str | None:
        """As `Sleepers` calls it. None if a reader could not be waiting: it is closed, or input is on its way."""
        with self._lock:
            if self._descriptor is None or time.monotonic() - self._written_at < _DELIVERY_SECONDS:
                return None
            if self._terminal:
                return terminal_name(terminal_number(self._descriptor))
            return pipe_name(os.fstat(self._descriptor).st_ino)

    def prompt(self) -> Prompt:
        """What a reader is being asked. This needs the lock that guards the log."""
        with self._lock:
            start = max(self._answered_at, self._log.start, self._log.end - PROMPT_SIZE)
            output = b"".join(data for _, data in self._log.read(start, PROMPT_SIZE))
            first_line, line_end, rest = output.partition(b"\n")
            if line_end and first_line.strip() == self._echo:
                output = rest
            hidden = self._local_modes() & (termios.ICANON | termios.ECHO) == termios.ICANON
        return Prompt(output=output.decode(errors="replace"), hidden=hidden)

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
                    output_size = self._log.end
                    count = os.write(descriptor, view)
                    self._note(view[:count], output_size)
                except BlockingIOError:
                    count = 0
                writer.written += count
            view = view[count:]
            if offset is not None:
                offset += count
            if view:
                connection.sleep(1, until=(descriptor, select.POLLOUT))

    def _note(self, data: memoryview, output_size: int) -> None:
        self.written += len(data)
        self._written_at = time.monotonic()
        self._mid_line = data[-1] not in _LINE_ENDS
        if not self._mid_line:
            self._answered_at = output_size
            self._echo = bytes(data[-PROMPT_SIZE:]).strip() if self._terminal else b""

    def _local_modes(self) -> int:
        if not self._terminal or self._descriptor is None:
            return 0
        return int(termios.tcgetattr(self._descriptor)[_LOCAL_MODES])

    def _end(self, connection: Connection) -> None:
        with self._lock:
            presses = 0
            if self._terminal and self._descriptor is not None:
                # In the middle of a line, the first press only hands that line over.
                presses = 2 if self._mid_line and self._local_modes() & termios.ICANON else 1
        if presses:
            self._send(_END_OF_FILE_KEY * presses, _Writer(), None, connection)
        else:
            self.abandon()
