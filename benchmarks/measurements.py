"""What is measured, in the same way for every contender."""

import asyncio
import ctypes
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.contenders import Contender

WARM_UP_ROUNDS = 2
# Lets the clean-up of one box finish, so that it is not charged to the next.
PAUSE_SECONDS = 3
IDLE_SECONDS = 15
PR_SET_CHILD_SUBREAPER = 36


async def first_command_ms(contender: Contender[Any], rounds: int) -> list[float]:
    samples = []
    for number in range(WARM_UP_ROUNDS + rounds):
        started = time.perf_counter()
        box = await _used_box(contender, f"timed-{number}")
        samples.append((time.perf_counter() - started) * 1000)
        await contender.remove(box)
        await asyncio.sleep(PAUSE_SECONDS)
    return samples[WARM_UP_ROUNDS:]


async def idle_box_mib(contender: Contender[Any], further: int) -> list[float]:
    """How much each box after the first adds to the PSS of this process and of all that it has started."""
    boxes = [await _used_box(contender, "idle-0")]
    await asyncio.sleep(IDLE_SECONDS)
    before = _family_pss_mib()
    boxes += [await _used_box(contender, f"idle-{number + 1}") for number in range(further)]
    await asyncio.sleep(IDLE_SECONDS)
    after = _family_pss_mib()
    for box in boxes:
        await contender.remove(box)
    return [(after - before) / further]


def adopt_orphans() -> None:
    """Keep processes that detach themselves among our descendants, where their memory is counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


async def _used_box(contender: Contender[Any], name: str) -> Any:
    box, output = await contender.create_and_run(name, ["/bin/echo", name])
    if output.strip() != name:
        raise RuntimeError(f"{contender.name} printed {output!r} instead of {name!r}")
    return box


def _family_pss_mib() -> float:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            children[int(stat.read_text().rpartition(")")[2].split()[1])].append(int(stat.parent.name))
    kib, family = 0, [os.getpid()]
    while family:
        pid = family.pop()
        family += children[pid]
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kib / 1024
