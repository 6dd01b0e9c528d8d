"""Process requests, and the table of live and recent processes."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from boxwright.guest.connection import Connection
from boxwright.guest.output import CAPACITY, Budget, OutputLog
from boxwright.guest.process import Process
from boxwright.guest.prompts import Lookout
from boxwright.guest.pump import Pump
from boxwright.guest.workload import Workload
from boxwright.protocol import errors, messages
from boxwright.protocol.errors import GuestError
from boxwright.protocol.frames import CHUNK_SIZE, Kind
from boxwright.protocol.messages import Done, ProcessInfo, Prompt

_MAX_FINISHED = 256
_WINDOW = CAPACITY // 2  # Half, so that the process writes the next window while this one travels.
_READER_PATIENCE = 30


class Processes:
    def __init__(self, workload: Workload, pump: Pump, output_budget: int) -> None:
        self.complete_since = 0.0  # The table has every process that started after this Unix time.
        self._workload = workload
        self._budget = Budget(output_budget)
        self._pump = pump
        self._lock = self._pump.lock
        self._starting = threading.Lock()  # Makes a start idempotent without holding up the pump.
        self._table: dict[str, Process] = {}
        self._started = self._refused = 0
        self._finished: deque[Process] = deque()
        # Each reader's connection while it reads, or the timer that will drop its hold.
        self._readers: dict[tuple[Process, str], Connection | int] = {}

    def start(self, request: messages.Start, _: Connection) -> ProcessInfo:
        process = self._start(request)
        with self._lock:
            return process.info()

    def wait(self, request: messages.Wait, connection: Connection) -> messages.Report:
        process = self._start(request.start) if request.start else self._find(request.id)
        sleep = _sleeper(process, connection, request.prompts)
        prompt = process.find_prompt() if request.prompts and not request.start else None
        try:
            while True:
                with self._lock:
                    if process.finished or prompt or (request.after is not None and process.revision > request.after):
                        log = process.log
                        stdout, stderr = log.tail(Kind.STDOUT), log.tail(Kind.STDERR)
                        return messages.Report(
                            process=process.info(prompt), stdout=stdout, stderr=stderr, truncated=log.truncated
                        )
                    process.waiters.add(connection)
                prompt = sleep()
        finally:
            with self._lock:
                process.waiters.discard(connection)

    def read(self, request: messages.Read, connection: Connection) -> messages.Progress:
        process = self._start(request.start) if request.start else self._find(request.id)
        if request.heard_ago is not None and time.time() - request.heard_ago < process.created:
            raise GuestError(errors.NO_SUCH_PROCESS, f"a restart or reload has replaced the process {request.id!r}")
        with self._lock:
            if request.from_bookmark and process.bookmark is not None:
                request = replace(request, offset=process.bookmark)
            log, offset, reader = process.log, request.offset, request.reader
            if not 0 <= offset <= log.end:
                raise GuestError(errors.INVALID, f"offset {offset} is outside the output's {log.end} bytes")
            process.followers.add(connection)
            if request.announce:
                connection.queue_message(process.info())
            if reader:
                self._hold(process, reader, offset, connection)
        sleep, prompt = _sleeper(process, connection, request.prompts), None
        try:
            while True:
                with self._lock:
                    gap = max(log.start - offset, 0)
                    chunks = [] if gap else log.read(offset, CHUNK_SIZE)
                    offset += gap + sum(len(data) for _, data in chunks)
                    sent = offset - request.offset
                    at_rest = process.finished or not request.follow or (process.waits_for_reader and sent > 0)
                    if not gap and (sent >= _WINDOW or (offset == log.end and (at_rest or prompt))):
                        connection.queue(chunks)
                        return messages.Progress(
                            process=process.info(prompt if offset == log.end else None), offset=offset
                        )
                    caught_up = offset == log.end and not at_rest
                connection.queue(chunks)
                connection.send(messages.Gap(size=gap) if gap else None)
                if caught_up:
                    prompt = sleep()
        finally:
            with self._lock:
                process.followers.discard(connection)
                if self._readers.get((process, reader)) is connection:
                    if process.finished and offset == log.end:
                        self._drop_hold(process, reader)
                    else:
                        self._hold(process, reader, request.offset, None)

    def detach(self, request: messages.Detach, _: Connection) -> Done:
        with self._lock:
            self._drop_hold(self._find(request.id), request.reader)
        return Done()

    def set_bookmark(self, request: messages.SetBookmark, _: Connection) -> Done:
        with self._lock:
            process = self._find(request.id)
            process.bookmark = min(request.offset, process.log.end)
        return Done()

    def write_input(self, request: messages.WriteInput, connection: Connection) -> messages.InputWritten:
        return messages.InputWritten(offset=self._find(request.id).stdin.write(request, connection))

    def resize(self, request: messages.Resize, _: Connection) -> Done:
        self._find(request.id).stdin.resize(request.terminal)
        return Done()

    def signal(self, request: messages.Signal, _: Connection) -> Done:
        with self._lock:
            process = self._find(request.id)
            if request.final:
                process.stop_restarting()
            process.send_signal(request.signal)
        return Done()

    def list(self, request: messages.ListProcesses, _: Connection) -> messages.ProcessList:
        prompts = {each: each.find_prompt() for each in [*self._table.values()] if request.prompts}
        with self._lock:
            processes = [process.info(prompts.get(process)) for process in self._table.values()]
        return messages.ProcessList(processes=processes, started=self._started, refused=self._refused)

    def list_running(self, _request: messages.ListRunning, _: Connection) -> messages.RunningList:
        with self._lock:
            running = [each for each in self._table.values() if not each.finished]
        return messages.RunningList(
            processes=[messages.Running(pid=each.inner_pid, start=each.request) for each in running]
        )

    def stop_restarting(self) -> None:
        with self._lock:
            for process in [*self._table.values()]:
                process.stop_restarting()

    def forget_all(self) -> None:
        with self._lock:
            self._started = self._refused = 0
            while self._finished:
                self._forget(self._finished.pop())

    def disown(self) -> None:
        """In a copy of a box: free the ids of the original's execs, which the copy's own may have too."""
        with self._lock:
            self.complete_since = time.time()
            for id, process in [*self._table.items()]:
                if process.request.keep and id != messages.MAIN_PROCESS:
                    del self._table[id]
                    process.request = replace(process.request, id=f"inherited-{secrets.token_hex(4)}", keep=False)
                    self._table[process.request.id] = process
                    if process.finished:
                        self._finished.append(process)

    def _find(self, id: str) -> Process:
        if process := self._table.get(id):
            return process
        if id.startswith(messages.BY_PID):
            for process in reversed([*self._table.values()]):
                if f"{messages.BY_PID}{process.inner_pid}" == id:
                    return process
        raise GuestError(errors.NO_SUCH_PROCESS, f"the box has no running or recent process {id!r}")

    def _start(self, request: messages.Start) -> Process:
        with self._starting:
            known = self._table.get(request.id)
            if known and not (request.replace and known.finished):
                return known
            if request.resent_after is not None and time.time() - request.resent_after < self.complete_since:
                message = "the command may have run before the box restarted or forgot it, so it was not started again"
                raise GuestError(errors.NO_SUCH_PROCESS, message)
            process = Process(request, self._workload, self._pump, OutputLog(self._budget), self._retire)
            try:
                launched = process.launch()
            except (GuestError, OSError):
                self._refused += 1
                raise
            self._started += request.id != messages.MAIN_PROCESS
            with self._lock:
                if known:
                    self._forget(known)
                self._table[request.id] = process
                if request.reader:
                    self._hold(process, request.reader, 0, None)
                process.follow(launched)
            return process

    def _hold(self, process: Process, reader: str, offset: int, connection: Connection | None) -> None:
        if isinstance(timer := self._readers.get((process, reader)), int):
            self._pump.cancel(timer)
        expire = partial(self._drop_hold, process, reader)
        self._readers[process, reader] = connection or self._pump.later(_READER_PATIENCE, expire)
        process.log.holds[reader] = offset
        process.regulate()

    def _drop_hold(self, process: Process, reader: str) -> None:
        if isinstance(timer := self._readers.pop((process, reader), None), int):
            self._pump.cancel(timer)
        process.log.holds.pop(reader, None)
        process.regulate()

    def _retire(self, process: Process) -> None:
        if not process.request.keep:
            self._finished.append(process)
        # One that a reader has yet to finish with stays, and the next to finish tries again.
        for _ in range(len(self._finished) - _MAX_FINISHED):
            oldest = self._finished.popleft()
            if oldest.log.holds:
                self._finished.append(oldest)
            else:
                self._forget(oldest)

    def _forget(self, process: Process) -> None:
        if self._table.get(process.request.id) is process:
            del self._table[process.request.id]
        self.complete_since = max(self.complete_since, process.created)
        process.log.trim(0)
        process.release_cgroup()


def _sleeper(process: Process, connection: Connection, prompts: bool) -> Callable[[], Prompt | None]:
    return Lookout(connection, process.find_prompt).sleep if prompts and process.stdin.is_open else connection.sleep
