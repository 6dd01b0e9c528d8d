import asyncio

import pytest

from boxwright.aio.shared import SharedTasks


class Work:
    def __init__(self):
        self.log = []
        self.started = asyncio.Event()
        self.may_finish = asyncio.Event()

    async def __call__(self):
        self.log.append("start")
        self.started.set()
        try:
            await self.may_finish.wait()
        finally:
            await asyncio.sleep(0.01)
            self.log.append("end")
        return 42


async def test_a_cancelled_waiter_leaves_the_work_to_the_others():
    tasks, work = SharedTasks(), Work()
    first, *others = [asyncio.create_task(tasks.run("key", work)) for _ in range(3)]
    await work.started.wait()
    first.cancel()
    await asyncio.wait([first])
    work.may_finish.set()
    assert await asyncio.gather(*others) == [42, 42]
    assert work.log == ["start", "end"]


async def test_the_last_waiter_stops_the_work_and_a_newcomer_starts_after_its_clean_up():
    tasks, work = SharedTasks(), Work()
    first = asyncio.create_task(tasks.run("key", work))
    await work.started.wait()
    first.cancel()
    second = asyncio.create_task(tasks.run("key", work))
    await asyncio.wait([first])
    assert work.log[:2] == ["start", "end"]
    work.may_finish.set()
    assert await second == 42
    assert work.log == ["start", "end", "start", "end"]


async def test_a_failure_is_not_remembered():
    async def fail():
        raise ValueError("no")

    tasks, work = SharedTasks(), Work()
    with pytest.raises(ValueError, match="no"):
        await tasks.run("key", fail)
    assert "key" not in tasks
    work.may_finish.set()
    assert await tasks.run("key", work) == 42
