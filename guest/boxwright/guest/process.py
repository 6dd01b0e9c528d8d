"""One command's life: its runs, output, timeout and restarts."""

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Callable
from functools import partial

from boxwright.guest import threads
from boxwright.guest.connection import Connection
from boxwright.guest.launch import Launched, launch
from boxwright.guest.output import OutputLog
from boxwright.guest.prompts import Stillness, reads
from boxwright.guest.pump import Pump
from boxwright.guest.stdin import Stdin
from boxwright.guest.workload import Workload
from boxwright.linux.cgroups import Cgroup
from boxwright.protocol.errors import GuestError
from boxwright.protocol.frames import CHUNK_SIZE, Kind
from boxwright.protocol.messages import Exit, ProcessInfo, Prompt, Start

_PIPE_SIZE = 64 << 10
_MAX_PIPE_SIZE = 1 << 20
_LINGER = 0.25  # How long output is still collected from children that outlive the command.
_LAST_LOOK = 1.0  # How long the search for a prompt may put off a timeout.
_RESTART_DELAYS = (0.1, 1, 2, 4, 8, 16, 30)
_HEALTHY_RUN = 60  # A run this long starts the delays over.


class Process:
    """Apart from `launch` and `find_prompt`, every method needs the pump's lock."""

    def __init__(
        self, request: Start, workload: Workload, pump: Pump, log: OutputLog, on_finish: Callable[["Process"], None]
    ) -> None:
        self.request = request
        self.log = log
        self.stdin = Stdin(None, log, terminal=False)
        self.created = self.started = time.time()
        self.finished = False
        self.revision = 0
        self.inner_pid = 0
        self.bookmark: int | None = None
        self.followers: set[Connection] = set()  # Woken by output and by each new revision.
        self.waiters: set[Connection] = set()  # Woken by each new revision.
        self._workload = workload
        self._pump = pump
        self._on_finish = on_finish
        self._cgroup: Cgroup | None = None
        self._pid: int | None = None
        self._outputs: dict[int, Kind] = {}
        self._read_size = _PIPE_SIZE
        self._paused = False
        self._ended: Exit | None = None  # Becomes `_exit` once the run's output is complete.
        self._exit: Exit | None = None
        self._timer = 0
        self._timed_out = self._stuck = False
        self._stillness_timer = 0
        self._last_prompt: Prompt | None = None
        self._restart = request.restart
        self._restarts = 0
        self._failures = 0

    def info(self, prompt: Prompt | None = None) -> ProcessInfo:
        return ProcessInfo(
            id=self.request.id,
            argv=[argument[:256] for argument in self.request.argv[:16]],
            started=self.started,
            exit=self._exit,
            finished=self.finished,
            restarts=self._restarts,
            terminal=self.request.terminal is not None,
            output_size=self.log.end,
            revision=self.revision,
            pid=self.inner_pid,
            bookmark=self.bookmark,
            prompt=self._last_prompt if self._exit else prompt,
        )

    def find_prompt(self) -> Prompt | None:
        """Call it without the lock, since reading a process's memory can block."""
        with self._pump.lock:
            source, written = self.stdin.name(), self.stdin.written
            if not (source and self._pid and self._cgroup):
                return None
            pids = self._cgroup.pids()
        if not reads(source, self._workload.sleepers.awaited(pids)):
            return None
        with self._pump.lock:
            if not self._pid or self.stdin.written != written:
                return None
            for descriptor in [] if self._paused else [*self._outputs]:  # The prompt may still be in a pipe.
                self._on_output(descriptor)
            return self.stdin.prompt()

    def launch(self) -> Launched:
        self._cgroup = self._workload.command_groups.take()
        try:
            return launch(self.request, self._workload, self._cgroup)
        except BaseException:
            self.release_cgroup()
            raise

    def follow(self, launched: Launched) -> None:
        self._pid, self._outputs, self._ended, self._exit = launched.pid, launched.outputs, None, None
        self.stdin = Stdin(launched.stdin, self.log, terminal=self.request.terminal is not None)
        self._paused = True
        self.regulate()
        self.inner_pid = self._workload.pid_inside(launched.pid)
        pidfd = os.pidfd_open(launched.pid)
        self._pump.watch(pidfd, partial(self._reap, pidfd))
        if self.request.timeout is not None:
            self._timer = self._pump.later(self.request.timeout, self._time_out)
        if self.request.stuck_after is not None:
            self._check_stillness(Stillness(self.request.stuck_after))

    def regulate(self) -> None:
        """Leave the pipes unread while the log is full, which makes the writer wait."""
        if self.log.full != self._paused:
            self._paused = not self._paused
            for descriptor in self._outputs:
                if self._paused:
                    self._pump.unwatch(descriptor)
                else:
                    self._pump.watch(descriptor, partial(self._on_output, descriptor))

    @property
    def waits_for_reader(self) -> bool:
        return self._paused

    def send_signal(self, number: int) -> None:
        if number == signal.SIGKILL:
            self.stop_restarting()
            if self._cgroup:
                self._cgroup.kill()
        elif self._pid:
            os.killpg(self._pid, number)

    def stop_restarting(self) -> None:
        self._restart = "Never"
        if self._exit and not self.finished:
            self._pump.cancel(self._timer)
            self._finish()

    def release_cgroup(self) -> None:
        if self._cgroup and not self._workload.command_groups.give_back(self._cgroup):
            self._cgroup.close()
        self._cgroup = None

    def _time_out(self) -> None:
        if self.stdin.is_open:
            self._timer = self._pump.later(_LAST_LOOK, self._cut_off)
        self._with_prompt(self._cut_off)

    def _check_stillness(self, stillness: Stillness) -> None:
        def decide(prompt: Prompt | None) -> None:
            if not prompt:
                self._cut_off(stuck=True)

        assert self._cgroup
        self._stillness_timer = self._pump.later(stillness.interval, partial(self._check_stillness, stillness))
        if self._paused:
            stillness.start_over()
        elif stillness.has_lasted(self.log.end + self.stdin.written, self._cgroup.cpu_seconds()):
            stillness.start_over()
            self._with_prompt(decide)

    def _with_prompt(self, then: Callable[[Prompt | None], None]) -> None:
        def look() -> None:
            prompt = self.find_prompt()
            with self._pump.lock:
                then(prompt)

        if self.stdin.is_open:
            threads.start(look)
        else:
            then(None)

    def _cut_off(self, prompt: Prompt | None = None, *, stuck: bool = False) -> None:
        if self._pid and not self._timed_out:
            self._timed_out, self._stuck, self._last_prompt = True, stuck, prompt
            self.send_signal(signal.SIGKILL)

    def _on_output(self, descriptor: int) -> None:
        size = self._collect(descriptor, self._read_size)
        if size == _PIPE_SIZE == self._read_size:  # A heavy writer, which larger pipes will wake us less for.
            self._read_size = CHUNK_SIZE
            for pipe in self._outputs:
                with contextlib.suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, CHUNK_SIZE)
        if size:
            self.regulate()
            for follower in self.followers:
                follower.wake()
        elif self._ended and not self._outputs:
            self._end_run()

    def _collect(self, descriptor: int, limit: int) -> int:
        data = _read(self._pump, descriptor, limit)
        if data:
            self.log.append(self._outputs[descriptor], data)
        elif data is not None:
            del self._outputs[descriptor]
        return len(data or b"")

    def _drain(self) -> None:
        """Take what the pipes hold now, however full the log is."""
        for descriptor in list(self._outputs):
            remaining = _MAX_PIPE_SIZE
            while remaining > 0 and (size := self._collect(descriptor, self._read_size)):
                remaining -= size

    def _reap(self, pidfd: int) -> None:
        result = os.waitid(os.P_PIDFD, pidfd, os.WEXITED | os.WNOHANG)
        if not result:
            return
        self._pump.unwatch(pidfd)
        os.close(pidfd)
        self._pid = None
        self._pump.cancel(self._timer)
        self._pump.cancel(self._stillness_timer)
        exited = result.si_code == os.CLD_EXITED
        self._ended = Exit(
            code=result.si_status if exited else None,
            signal=None if exited else result.si_status,
            timed_out=self._timed_out and not exited,
            time=time.time(),
            stuck=self._stuck and not exited,
        )
        if self._outputs:
            self._drain()
        if self._outputs:
            self._timer = self._pump.later(_LINGER, self._end_run)
            for follower in self.followers:
                follower.wake()
        else:
            self._end_run()

    def _end_run(self) -> None:
        assert self._ended
        self._pump.cancel(self._timer)
        self._drain()
        for descriptor in self._outputs:  # Closing these would end the children that still write to them.
            self._pump.watch(descriptor, partial(_discard, self._pump, descriptor))
        self._outputs, self._exit = {}, self._ended
        self.stdin.abandon()
        if self._restart == "Always" or (self._restart == "OnFailure" and self._exit.code != 0):
            if self._exit.time - self.started > _HEALTHY_RUN:
                self._failures = 0
            if self._cgroup:
                self._cgroup.kill()
            self._plan_restart()
            self._announce()
        else:
            self._finish()

    def _plan_restart(self) -> None:
        delay = _RESTART_DELAYS[min(self._failures, len(_RESTART_DELAYS) - 1)]
        self._failures += 1
        self._timer = self._pump.later(delay, self._start_again)

    def _start_again(self) -> None:
        self.release_cgroup()
        try:
            launched = self.launch()
        except (GuestError, OSError) as error:
            self.log.append(Kind.STDERR, f"{error}\n".encode(errors="replace"))
            self._plan_restart()
            return
        self.started = time.time()
        self._restarts += 1
        self.follow(launched)
        self._announce()

    def _finish(self) -> None:
        self.finished = self.log.closed = True
        # A group that still has processes stays open, so that a kill can reach them.
        if self._cgroup and self._workload.command_groups.give_back(self._cgroup):
            self._cgroup = None
        self._on_finish(self)
        self._announce()

    def _announce(self) -> None:
        self.revision += 1
        for connection in self.followers | self.waiters:
            connection.wake()


def _read(pump: Pump, descriptor: int, limit: int) -> bytes | None:
    """None if there is nothing yet. At the end, the descriptor is closed and the result is empty."""
    try:
        data = os.read(descriptor, limit)
    except BlockingIOError:
        return None
    except OSError:  # How a terminal says that its other side is closed.
        data = b""
    if not data:
        pump.unwatch(descriptor)
        os.close(descriptor)
    return data


def _discard(pump: Pump, descriptor: int) -> None:
    _read(pump, descriptor, _PIPE_SIZE)
