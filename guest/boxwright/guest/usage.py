"""What the workload uses, now and over the last ten minutes."""

import os
import time
from collections import deque
from collections.abc import Callable

from boxwright.guest.connection import Connection
from boxwright.guest.pump import Pump
from boxwright.guest.workload import Workload
from boxwright.protocol.messages import GetUsage, Usage, UsageHistory

_INTERVAL = 5
_SAMPLES = 120
_BUSY_PERCENT = 5  # Of one CPU.


class Meter:
    def __init__(self, workload: Workload, pump: Pump, on_busy: Callable[[], None]) -> None:
        self._on_busy = on_busy
        self._workload = workload
        self._pump = pump
        self._cpus = os.cpu_count() or 1
        self._history: deque[Usage] = deque(maxlen=_SAMPLES)

    def start(self) -> None:
        with self._pump.lock:
            self._pump.later(_INTERVAL, self._record)

    def report(self, request: GetUsage, _: Connection) -> UsageHistory:
        with self._pump.lock:
            past = [sample for sample in self._history if request.since is not None and sample.time >= request.since]
            return UsageHistory(samples=[*past, self._sample()])

    def check_load(self) -> None:
        """Without waiting for the next sample."""
        with self._pump.lock:
            self._note_load(self._sample())

    def _record(self) -> None:
        self._pump.later(_INTERVAL, self._record)
        self._history.append(self._sample())
        self._note_load(self._history[-1])

    def _note_load(self, sample: Usage) -> None:
        if sample.cpu_percent * self._cpus > _BUSY_PERCENT:
            self._on_busy()

    def _sample(self) -> Usage:
        cgroup, now = self._workload.cgroup, time.time()
        last = self._history[-1] if self._history else None
        since, cpu_before = (last.time, last.cpu_seconds) if last else (self._workload.settings.time, 0.0)
        cpu = cgroup.cpu_seconds()
        memory = cgroup.read("memory.stat")
        cache = _field(memory, "file") - _field(memory, "shmem")
        disk = os.statvfs(self._workload.disk)
        return Usage(
            time=now,
            cpu_seconds=cpu,
            cpu_percent=min(100 * (cpu - cpu_before) / max(now - since, 0.001) / self._cpus, 100),
            memory_used=max(int(cgroup.read("memory.current")) - cache, 0),
            memory_cache=cache,
            memory_limit=int(cgroup.read("memory.max")),
            disk_used=(disk.f_blocks - disk.f_bfree) * disk.f_frsize,
            disk_total=disk.f_blocks * disk.f_frsize,
            pids=int(cgroup.read("pids.current")),
        )


def _field(text: str, name: str) -> int:
    words = text.split()
    return int(words[words.index(name) + 1])
