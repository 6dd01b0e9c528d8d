"""Waiting for something to come true, with deadlines that only a real failure reaches."""

import asyncio
import inspect
import time

DEADLINE_SECONDS = 300


def eventually(check, timeout=DEADLINE_SECONDS):
    """Call `check` until it returns something true, and return that. A failed assertion counts as 'not yet'."""
    last = None
    for pause in _pauses(timeout):
        try:
            if last := check():
                return last
        except AssertionError as error:
            last = error
        time.sleep(pause)
    raise _gave_up(check, timeout, last)


async def eventually_async(check, timeout=DEADLINE_SECONDS):
    """As `eventually`, but lets the event loop run, and `check` may be a coroutine function."""
    last = None
    for pause in _pauses(timeout):
        try:
            last = check()
            if last := (await last if inspect.isawaitable(last) else last):
                return last
        except AssertionError as error:
            last = error
        await asyncio.sleep(pause)
    raise _gave_up(check, timeout, last)


def _pauses(timeout):
    started = time.monotonic()
    while (waited := time.monotonic() - started) < timeout:
        yield min(0.02 + waited / 10, 2)


def _gave_up(check, timeout, last):
    return AssertionError(f"{getattr(check, '__name__', check)} was not true within {timeout} s; last result: {last!r}")
