"""The one thread that watches every process's pipes, exit and timers."""

import heapq
import itertools
import os
import select
import threading
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

Callback = Callable[[], None]


class Pump:
    """Callbacks run with `lock` held, and every other method needs it held too. It guards all process state."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._epoll = select.epoll()
        self._readers: dict[int, Callback] = {}
        self._deadlines: list[tuple[float, int]] = []
        self._timers: dict[int, Callback] = {}
        self._numbers = itertools.count(1)
        self._bell = os.eventfd(0, os.EFD_CLOEXEC)
        self.watch(self._bell, self._hush)
        threading.Thread(target=self._run, daemon=True).start()

    def watch(self, descriptor: int, on_readable: Callback) -> None:
        """The callback must bear being called with nothing to read: a descriptor's number can be reused."""
        if descriptor not in self._readers:
            self._epoll.register(descriptor, select.EPOLLIN)
        self._readers[descriptor] = on_readable

    def unwatch(self, descriptor: int) -> None:
        if self._readers.pop(descriptor, None):
            self._epoll.unregister(descriptor)

    def later(self, seconds: float, callback: Callback) -> int:
        """Returns a number for `cancel`."""
        if len(self._deadlines) > 2 * len(self._timers) + 256:
            self._deadlines = sorted(entry for entry in self._deadlines if entry[1] in self._timers)
        number = next(self._numbers)
        self._timers[number] = callback
        heapq.heappush(self._deadlines, (time.monotonic() + seconds, number))
        if self._deadlines[0][1] == number:
            os.eventfd_write(self._bell, 1)
        return number

    def cancel(self, timer: int) -> None:
        self._timers.pop(timer, None)

    def _hush(self) -> None:
        os.eventfd_read(self._bell)

    def _run(self) -> NoReturn:
        patience = None
        while True:
            events = self._epoll.poll(patience, 32)
            with self.lock:
                for descriptor, _ in events:
                    _call(self._readers.get(descriptor))
                now = time.monotonic()
                while self._deadlines and self._deadlines[0][0] <= now:
                    _call(self._timers.pop(heapq.heappop(self._deadlines)[1], None))
                patience = min(self._deadlines[0][0] - now, 86400) if self._deadlines else None


def _call(callback: Callback | None) -> None:
    try:
        if callback:
            callback()
    except Exception:  # One process's trouble must not stop the output of all the others.
        traceback.print_exc()
