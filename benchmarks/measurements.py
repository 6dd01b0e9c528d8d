"""What is measured, in the same way for every contender."""

import asyncio
import ctypes
import os
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.contenders import Contender

WARM_UP_BOXES = 2
# Lets the background work for one box finish, so that it is not charged to the next.
PAUSE_SECONDS = 3
IDLE_SECONDS = 15
PR_SET_CHILD_SUBREAPER = 36


async def measure(contender: Contender[Any], count: int) -> dict[str, list[float]]:
    """Samples by row. No box is removed until the end: under emulation, that slows BoxLite's later creates by half."""
    boxes = [await _used_box(contender, f"warm-up-{number}") for number in range(WARM_UP_BOXES)]
    await asyncio.sleep(IDLE_SECONDS)
    memory_before = _family_pss_kib()

    creates = []
    for number in range(count):
        started = time.perf_counter()
        boxes.append(await _used_box(contender, f"timed-{number}"))
        creates.append((time.perf_counter() - started) * 1000)
        await asyncio.sleep(PAUSE_SECONDS)

    await asyncio.sleep(IDLE_SECONDS)
    # Counters drop what has shrunk, so memory that a garbage collector happens to return is never set against boxes.
    added = {program: kib / 1024 / count for program, kib in (_family_pss_kib() - memory_before).most_common()}
    print("  MiB a box:", ", ".join(f"{program} {mib:.1f}" for program, mib in added.items()), flush=True)
    for box in boxes:
        await contender.remove(box)
    return {"Create to first command, ms": creates, "Each further idle box, MiB": [sum(added.values())]}


def adopt_orphans() -> None:
    """Keep processes that detach themselves among our descendants, where their memory is counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


async def _used_box(contender: Contender[Any], name: str) -> Any:
    box, output = await contender.create_and_run(name, ["/bin/echo", name])
    if output.strip() != name:
        raise RuntimeError(f"{contender.name} printed {output!r} instead of {name!r}")
    return box


def _family_pss_kib() -> Counter[str]:
    """The proportional set size of this process and of all that it has started, by program."""
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(int(stat.parent.name))
    sizes: Counter[str] = Counter()
    family = [os.getpid()]
    while family:
        pid = family.pop()
        family += children[pid]
        with suppress(FileNotFoundError, ProcessLookupError):
            program = Path(f"/proc/{pid}/comm").read_text().strip()
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            sizes[program] += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return sizes
