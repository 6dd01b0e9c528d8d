"""Whether a command waits for input or is stuck. Nothing here runs unless a request asks for it."""

import time
from collections.abc import Callable, Iterable

from boxwright.guest.connection import Connection
from boxwright.linux.blocking import MASTER
from boxwright.protocol.messages import Prompt

_FIRST_PAUSE = 0.1  # A quicker command is never looked at.
_LONGEST_PAUSE = 1.0
_REST_PER_LOOK = 10  # Looking at many threads takes no more than a tenth of the time.
_IDLE_CPU_SHARE = 0.01
_CHECKS_PER_CUT_OFF = 4


def reads(source: str, awaited: Iterable[set[str]]) -> bool:
    """Whether one of these threads waits for the pipe or terminal `source`.

    A program that gives its child a terminal, as sudo does, always waits for both sides. There the child decides.
    """
    threads, sources = list(awaited), [source]
    for each in sources:
        for files in threads:
            if each in files:
                inner = [name.removeprefix(MASTER) for name in files if name.startswith(MASTER)]
                if not inner:
                    return True
                sources += [name for name in inner if name not in sources]
    return False


class Lookout:
    """Sleeps for a request, and now and then looks for a prompt."""

    def __init__(self, connection: Connection, look: Callable[[], Prompt | None]) -> None:
        self._connection = connection
        self._look = look
        self._pause = _FIRST_PAUSE
        self._due = time.monotonic() + self._pause

    def sleep(self) -> Prompt | None:
        self._connection.sleep(max(self._due - time.monotonic(), 0))
        if (began := time.monotonic()) < self._due:
            return None
        prompt, now = self._look(), time.monotonic()
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
        self._due = now + max(self._pause, (now - began) * _REST_PER_LOOK)
        return prompt


class Stillness:
    """Tells when a command has moved no byte and used next to no CPU for `seconds`. Ask once each `interval`."""

    def __init__(self, seconds: float) -> None:
        self.interval = seconds / _CHECKS_PER_CUT_OFF
        self._idle_cpu = seconds * _IDLE_CPU_SHARE
        self._traffic = 0
        self._cpu: float | None = None
        self._checks = 0

    def has_lasted(self, traffic: int, cpu_seconds: float) -> bool:
        if self._cpu is None or traffic != self._traffic or cpu_seconds - self._cpu > self._idle_cpu:
            self._traffic, self._cpu = traffic, cpu_seconds
            self._checks = 0
        else:
            self._checks += 1
        return self._checks >= _CHECKS_PER_CUT_OFF

    def start_over(self) -> None:
        self._cpu = None
