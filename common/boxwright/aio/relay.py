"""Joining two connections."""

import asyncio
import contextlib

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_READ_SIZE = 1 << 20


async def relay(one: Streams, other: Streams, *, until: asyncio.Event) -> None:
    """Copy both ways at the pace of the slower side, until either ends or the event is set. Then close both."""
    tasks = [
        asyncio.create_task(_copy(one[0], other[1])),
        asyncio.create_task(_copy(other[0], one[1])),
        asyncio.create_task(until.wait()),
    ]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        one[1].close()
        other[1].transport.abort()  # `other` may be hostile, and never take what a gentle close would wait to send.


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while (data := await reader.read(_READ_SIZE)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()
