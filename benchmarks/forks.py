"""From asking for forks to having the output of a first command in each."""

import asyncio
import itertools
from typing import Any

from benchmarks.contenders import Contender, PeerFailedError
from benchmarks.timing import PAUSE_SECONDS, expect, timed, timed_until_it_works

WRITTEN_MIB = 256
MANY, MANY_ROUNDS = 20, 2

# dd fills its buffer, and then keeps it for as long as nobody reads the rest.
_HOLD = f"dd if=/dev/urandom bs={WRITTEN_MIB}M count=1 iflag=fullblock | (head -c 1; touch /root/full; sleep infinity)"
_FILL = f"setsid sh -c '{_HOLD}' >/dev/null 2>&1 </dev/null & until [ -e /root/full ]; do sleep 1; done"
_HELD_MIB = "awk '/^VmRSS/ { print int($2 / 1024) }' /proc/$(pidof dd)/status"


async def measure_forks(contender: Contender[Any], count: int) -> dict[str, list[float]]:
    _, (parent, _) = await timed_until_it_works(lambda: contender.create_and_run("bench-parent", ["/bin/true"]))
    numbers = itertools.count()

    async def fork_and_run(size: int) -> list[Any]:
        names = [f"bench-fork-{next(numbers)}" for _ in range(size)]
        children = await contender.fork(parent, names)
        commands = (contender.run(child, ["/bin/echo", name]) for child, name in zip(children, names, strict=True))
        expect(await asyncio.gather(*commands), [f"{name}\n" for name in names], f"{contender.name}'s forks' output")
        return children

    async def sample(size: int, *, is_filled: bool) -> float:
        await asyncio.sleep(PAUSE_SECONDS)
        milliseconds, children = await (
            timed_until_it_works(lambda: fork_and_run(1)) if size == 1 else timed(fork_and_run(size))
        )
        if is_filled:
            held = int(await contender.run(children[-1], ["/bin/sh", "-c", _HELD_MIB]))
            expect(min(held, WRITTEN_MIB), WRITTEN_MIB, f"the memory in {contender.name}'s fork")
        for child in children:
            await contender.remove(child)
        return milliseconds

    rows = {}
    for load, is_filled in (("idle", False), (f"{WRITTEN_MIB} MiB written", True)):
        if is_filled:
            await contender.run(parent, ["/bin/sh", "-c", _FILL])
        first = await sample(1, is_filled=is_filled)
        if is_filled:  # The later ones find most of it saved already.
            rows[f"Fork to first command, the first after {load}, ms"] = [first]
        for size, rounds in ((1, count), (MANY, min(count, MANY_ROUNDS))):
            row = f"Fork to first command, {size} {'child' if size == 1 else 'children'}, {load}, ms"
            try:
                rows[row] = [await sample(size, is_filled=is_filled) for _ in range(rounds)]
                print(f"  {row}: {', '.join(f'{each:.0f}' for each in rows[row])}", flush=True)
            except PeerFailedError as error:
                print(f"  {row}: {error}", flush=True)
    await contender.remove(parent)
    return rows
