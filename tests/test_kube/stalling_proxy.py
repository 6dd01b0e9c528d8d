"""A TCP proxy to the test's API server that can go silent without closing anything, as a lost route does."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import yaml


class StallingProxy:
    def __init__(self, server):
        self._upstream = urlsplit(server)
        self._epoch = 0
        self._writers = []
        self.kubeconfig = None

    def stall(self):
        """From now on, the connections that are open pass nothing. New ones work."""
        self._epoch += 1

    async def serve(self, reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection(self._upstream.hostname, self._upstream.port)
        self._writers += [writer, upstream_writer]
        epoch = self._epoch
        await asyncio.gather(self._copy(reader, upstream_writer, epoch), self._copy(upstream_reader, writer, epoch))

    async def _copy(self, reader, writer, epoch):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if epoch == self._epoch:
                    writer.write(data)
        if epoch == self._epoch:
            writer.close()

    def close(self):
        for writer in self._writers:
            writer.close()


@asynccontextmanager
async def stalling_proxy(control_plane, folder):
    proxy = StallingProxy(control_plane.server)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    config = yaml.safe_load(control_plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    proxy.kubeconfig = folder / "proxied.kubeconfig"
    proxy.kubeconfig.write_text(yaml.safe_dump(config))
    try:
        yield proxy
    finally:
        server.close()
        proxy.close()
