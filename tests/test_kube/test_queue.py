import asyncio
from collections import Counter
from contextlib import asynccontextmanager

from boxwright.kube import ReconcileQueue
from tests.support.waiting import eventually_async


@asynccontextmanager
async def running(reconcile, **options):
    queue = ReconcileQueue(reconcile, **options)
    task = asyncio.create_task(queue.run())
    yield queue
    task.cancel()
    await asyncio.wait([task])


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


async def test_adds_during_a_pass_lead_to_one_more_and_never_overlap():
    passes, gate = [], asyncio.Event()

    async def reconcile(key):
        passes.append(key)
        await gate.wait()

    async with running(reconcile) as queue:
        for _ in range(5):
            queue.add("a")
            await settle()
        assert passes == ["a"]
        gate.set()
        await settle()
    assert passes == ["a", "a"]


async def test_no_more_keys_run_at_once_than_allowed():
    started, gate = [], asyncio.Event()

    async def reconcile(key):
        started.append(key)
        await gate.wait()

    async with running(reconcile, concurrency=2) as queue:
        for key in range(5):
            queue.add(key)
        await settle()
        assert started == [0, 1]
        gate.set()
        await settle()
    assert started == [0, 1, 2, 3, 4]


async def test_failures_back_off_up_to_a_limit_and_a_success_resets_that(caplog):
    outcomes = [False, False, False, False, True, False, True]

    async def reconcile(key):
        if not outcomes.pop(0):
            raise RuntimeError("broken")
        return 0 if outcomes else None

    async with running(reconcile, first_delay=0.001, longest_delay=0.004) as queue:
        queue.add("a")
        await eventually_async(lambda: not outcomes)
    assert [record.args[1] for record in caplog.records] == [0.001, 0.002, 0.004, 0.004, 0.001]


async def test_an_add_cuts_a_wait_short():
    passes = Counter()

    async def reconcile(key):
        passes[key] += 1
        if key == "failing":
            raise RuntimeError("broken")
        return 3600

    async with running(reconcile, first_delay=3600) as queue:
        for expected in (1, 2):
            queue.add("failing")
            queue.add("waiting")
            await settle()
            assert passes == {"failing": expected, "waiting": expected}
