"""A loopback proxy to the API server that can hold back what the server sends unasked, which is its watches."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import uvloop


class WatchProxy:
    """So a component acts on an old view while its requests still work."""

    def __init__(self, server):
        self._upstream = urlsplit(server)
        self._loop = uvloop.new_event_loop()
        self._open = {}  # For each connection to a client, the event that lets the server's bytes through.
        self.port = None

    def stall(self):
        self._call(self._stall())

    def resume(self, *, cut):
        """The events arrive late, or with `cut` their connections end without them."""
        self._call(self._resume(cut))

    @contextmanager
    def running(self):
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        server = self._call(self._listen())
        try:
            yield self
        finally:
            self._call(self._close(server))
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _listen(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        return server

    async def _close(self, server):
        server.close()
        await self._stall()
        await self._resume(cut=True)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _stall(self):
        for flowing in self._open.values():
            flowing.clear()

    async def _resume(self, cut):
        for client, flowing in self._open.items():
            if cut and not flowing.is_set():
                client.transport.abort()
            flowing.set()

    async def _serve(self, from_client, client):
        flowing = self._open[client] = asyncio.Event()
        flowing.set()

        async def asked():
            flowing.set()

        try:
            with suppress(OSError):
                from_server, server = await asyncio.open_connection(self._upstream.hostname, self._upstream.port)
                await asyncio.gather(_copy(from_client, server, asked), _copy(from_server, client, flowing.wait))
        finally:
            del self._open[client]
            client.close()


async def _copy(reader, writer, before_each):
    with suppress(OSError):
        while data := await reader.read(65536):
            await before_each()
            if writer.is_closing():
                break
            writer.write(data)
    writer.close()
