"""Doing a piece of work once for everyone who asks for it at the same time."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


@dataclass
class _Run(Generic[Result]):
    task: asyncio.Task[Result]
    waiters: int = 0
    abandoned: bool = False


class SharedTasks(Generic[Key, Result]):
    """At most one running task a key. Its result or error goes to all its waiters, and is not remembered."""

    def __init__(self) -> None:
        self._runs: dict[Key, _Run[Result]] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._runs

    def __len__(self) -> int:
        return len(self._runs)

    async def run(self, key: Key, work: Callable[[], Awaitable[Result]]) -> Result:
        """Join the key's task, or start `work` as that task.

        A cancelled waiter leaves the others undisturbed. The last one cancels the task, and waits for its clean-up.
        """
        while (run := self._runs.get(key)) and run.abandoned:
            await asyncio.wait([run.task])
        if run is None:
            run = self._start(key, work)
        run.waiters += 1
        try:
            await asyncio.wait([run.task])
        finally:
            run.waiters -= 1
            if run.waiters == 0 and not run.task.done():
                run.abandoned = True
                run.task.cancel()
                await asyncio.wait([run.task])
        return run.task.result()

    def _start(self, key: Key, work: Callable[[], Awaitable[Result]]) -> _Run[Result]:
        async def perform() -> Result:
            return await work()

        def forget(task: asyncio.Task[Result]) -> None:
            del self._runs[key]
            if not task.cancelled():
                task.exception()  # Nobody may be left to hear it, which is no reason for asyncio to log it.

        run = self._runs[key] = _Run(asyncio.create_task(perform()))
        run.task.add_done_callback(forget)
        return run
