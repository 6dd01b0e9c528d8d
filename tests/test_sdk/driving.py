"""Lets one test body drive either client."""

import asyncio
import inspect
import threading
from contextlib import contextmanager


@contextmanager
def background_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop
    asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def driven(value, loop):
    """An object of the asynchronous client as a blocking one, whose work all happens on `loop`."""
    if inspect.isawaitable(value):

        async def outcome():
            return await value

        return driven(asyncio.run_coroutine_threadsafe(outcome(), loop).result(), loop)
    if isinstance(value, list):
        return [driven(each, loop) for each in value]
    is_ours = type(value).__name__.startswith("Async") or hasattr(value, "__aenter__") or inspect.isasyncgen(value)
    return _Driven(value, loop) if is_ours else value


class _Driven:
    def __init__(self, target, loop):
        self._target = target
        self._loop = loop

    def __getattr__(self, name):
        found = getattr(self._target, name)
        if inspect.isroutine(found):
            return lambda *arguments, **keywords: driven(found(*arguments, **keywords), self._loop)
        return driven(found, self._loop)

    def __enter__(self):
        return self.__aenter__()

    def __exit__(self, *error):
        return self.__aexit__(*error)

    def __iter__(self):
        return self.__aiter__()

    def __next__(self):
        try:
            return self.__anext__()
        except StopAsyncIteration:
            raise StopIteration from None
