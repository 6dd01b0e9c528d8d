"""Waiting for something that may not come."""

import asyncio
import contextlib


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> bool:
    """Returns whether the event is set, which it is not if the time ran out first."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
