"""Timing one call, and checking that it did its job."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from benchmarks.contenders import PeerFailedError

T = TypeVar("T")

# Lets the background work for one sample finish, so that it is not charged to the next.
PAUSE_SECONDS = 3
PEER_RETRIES = 3


async def timed(call: Awaitable[T]) -> tuple[float, T]:
    """Milliseconds, and the result."""
    started = time.perf_counter()
    result = await call
    return (time.perf_counter() - started) * 1000, result


async def timed_until_it_works(call: Callable[[], Awaitable[T]]) -> tuple[float, T]:
    """A peer's failed try does not count against it."""
    for _ in range(PEER_RETRIES):
        try:
            return await timed(call())
        except PeerFailedError as error:
            print(f"  Trying again: {error}", flush=True)
            await asyncio.sleep(PAUSE_SECONDS)
    return await timed(call())


def expect(found: T, wanted: T, what: str) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} is {found!r:.100} instead of {wanted!r:.100}")
