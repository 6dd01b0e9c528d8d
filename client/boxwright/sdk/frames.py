"""Turns the frames of a command's output into pieces, and pieces into a result. No I/O happens here."""

import codecs
import io
from collections.abc import Iterator

from boxwright.api.errors import ErrorResponse
from boxwright.api.executions import ExecutionInfo
from boxwright.api.streams import HEADER, End, Frame, Gap
from boxwright.sdk.errors import from_wire
from boxwright.sdk.results import AgentResult, ExecResult, Output, Stream

_STREAMS: dict[int, Stream] = {Frame.STDOUT: "stdout", Frame.STDERR: "stderr"}


class Decoder:
    """Follows one reader across windows and connections. `offset` never runs ahead of what it has yielded."""

    def __init__(self, offset: int) -> None:
        self.offset = offset
        self.frames_seen = 0
        self._unfinished: dict[Stream, bytes] = {}
        self.begin_window()

    def begin_window(self) -> None:
        self.end: End | None = None
        self._buffer = b""
        self._kind: int | None = None
        self._remaining = 0

    def feed(self, data: bytes) -> Iterator[Output]:
        data, self._buffer, position = self._buffer + data, b"", 0
        while True:
            if self._kind is None:
                if len(data) - position < HEADER.size:
                    break
                self._kind, self._remaining = HEADER.unpack_from(data, position)
                self.frames_seen += self._kind != Frame.ERROR
                position += HEADER.size
            stream = _STREAMS.get(self._kind)
            # Output is passed on as it comes, which saves joining a frame's parts.
            if not stream and len(data) - position < self._remaining:
                break
            kind, payload = self._kind, data[position : position + self._remaining]
            position += len(payload)
            self._remaining -= len(payload)
            if not self._remaining:
                self._kind = None
            if not stream:
                yield from self._control(kind, payload)
            elif payload:
                yield self._piece(stream, payload)
            if self._remaining:
                break
        self._buffer = data[position:]

    def _piece(self, stream: Stream, data: bytes) -> Output:
        before = self._unfinished.get(stream, b"")
        tail = (before + data[-3:])[-3:]
        self._unfinished[stream] = tail[codecs.utf_8_decode(tail, "replace", False)[1] :]
        self.offset += len(data)
        return Output(stream, data, self.offset, 0, before)

    def _control(self, kind: int, payload: bytes) -> Iterator[Output]:
        if kind == Frame.GAP:
            lost = Gap.model_validate_json(payload).size
            yield from self._broken_characters()
            self.offset += lost
            yield Output("gap", b"", self.offset, lost)
        elif kind == Frame.END:
            end = End.model_validate_json(payload)
            if end.done:
                yield from self._broken_characters()
            self.end = end
        elif kind == Frame.ERROR:
            raise from_wire(ErrorResponse.model_validate_json(payload).error)

    def _broken_characters(self) -> Iterator[Output]:
        while self._unfinished:
            stream, start = self._unfinished.popitem()
            if start:
                yield Output(stream, b"", self.offset, 0, start)


class Collector:
    """Keeps the first `limit` bytes of output, and counts the rest as lost."""

    def __init__(self, limit: int) -> None:
        self._room = limit
        self._lost = 0
        self._stdout, self._stderr = io.BytesIO(), io.BytesIO()

    def add(self, piece: Output) -> None:
        kept = (self._stdout if piece.stream == "stdout" else self._stderr).write(piece.data[: self._room])
        self._room -= kept
        self._lost += piece.lost + len(piece.data) - kept

    def result(self, ended: ExecutionInfo) -> ExecResult:
        return ExecResult(
            argv=ended.argv,
            exit_code=-1 if ended.exit_code is None else ended.exit_code,
            signal=ended.signal,
            timed_out=ended.status == "timed_out",
            duration=(ended.duration_ms or 0) / 1000,
            stdout_bytes=self._stdout.getvalue(),
            stderr_bytes=self._stderr.getvalue(),
            lost=self._lost,
            stuck=ended.stuck,
            prompt=ended.prompt,
        )

    def agent_result(self, info: ExecutionInfo, offset: int) -> AgentResult:
        """For a command that has ended or waits for input."""
        result = self.result(info)
        return AgentResult(
            status="stuck" if info.stuck else "waiting" if info.status == "running" else info.status,
            exit_code=info.exit_code,
            stdout=result.stdout,
            stderr=result.stderr,
            lost=result.lost,
            duration=result.duration,
            prompt=info.prompt,
            execution_id=info.execution_id,
            offset=offset,
        )
