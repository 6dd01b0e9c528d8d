"""Many real boxes on one node. Only Boxwright takes part."""

import asyncio
import statistics
import time

from benchmarks.contenders.boxwright import Boxwright
from benchmarks.measurements import IDLE_SECONDS, WARM_UP_SECONDS, family_pss_kib
from benchmarks.timing import expect, timed

BOXES, ENDS = 200, 20


async def measure_density(ours: Boxwright) -> dict[str, list[float]]:
    await ours.create_and_run("dense-first", ["/bin/true"])
    await asyncio.sleep(WARM_UP_SECONDS)
    memory, names, creates = family_pss_kib(), [f"dense-{number}" for number in range(BOXES)], []
    for name in names:
        creates.append((await timed(ours.create_and_run(name, ["/bin/sh", "-c", f"echo {name} >/name"])))[0])
        if len(creates) % ENDS == 0:
            print(f"  {len(creates)} boxes, the last {ENDS} in {statistics.median(creates[-ENDS:]):.0f} ms", flush=True)
    await asyncio.sleep(WARM_UP_SECONDS)
    added = (family_pss_kib() - memory).total() / 1024 / BOXES
    busy = _busy_ticks()
    await asyncio.sleep(IDLE_SECONDS)
    idle = (_busy_ticks() - busy) / IDLE_SECONDS
    answers = [await timed(ours.run(name, ["/bin/cat", "/name"])) for name in names]
    expect([output for _, output in answers], [f"{name}\n" for name in names], "What the boxes hold")
    started = time.perf_counter()
    for wait in (0, 900):
        for name in names:
            ours.handle(name).delete(wait=wait)
    return {
        f"{BOXES} boxes: the first {ENDS} creates, back to back, ms": creates[:ENDS],
        f"{BOXES} boxes: the last {ENDS} creates, ms": creates[-ENDS:],
        f"{BOXES} boxes: memory for each, MiB": [added],
        f"{BOXES} boxes: the idle machine, percent of a CPU": [idle],
        f"{BOXES} boxes: a command in each, ms": [milliseconds for milliseconds, _ in answers],
        f"{BOXES} boxes: deleting them all, ms for each": [(time.perf_counter() - started) * 1000 / BOXES],
    }


def _busy_ticks() -> int:
    """In hundredths of a second."""
    with open("/proc/stat") as stat:
        user, nice, system, _, _, interrupts, soft_interrupts = map(int, stat.readline().split()[1:8])
    return user + nice + system + interrupts + soft_interrupts
