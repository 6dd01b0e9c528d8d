"""Every Tunnel in the cluster as last seen, each with the connections that it carries."""

import asyncio
import logging
import os
from collections.abc import Callable

from boxwright.aio.datagrams import Read, Write
from boxwright.aio.serving import bind, serving
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.resource import Model
from boxwright.crds.tunnel import BindFailure, Tunnel
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.ports import Ports
from boxwright.gateway.tunnels.carrying import carry_either
from boxwright.gateway.tunnels.upstream import Upstreams
from boxwright.kube import Changed, Cluster, Deleted, KubeError, watch
from boxwright.protocol.errors import GuestError
from boxwright.protocol.port_stream import PortStream

log = logging.getLogger(__name__)

_REBIND_SECONDS = 2


class _Report(Model):
    """The part of a Tunnel's status that is the gateways'."""

    bind_failure: BindFailure | None


class LiveTunnel:
    """One generation of one Tunnel. Its end cuts all that it carries."""

    def __init__(self, tunnel: Tunnel, directory: Directory, ports: Ports) -> None:
        self.tunnel = tunnel
        self.upstreams = Upstreams(self.open)
        self.bind_error: str | None = None
        self.listening = False
        self._directory = directory
        self._ports = ports
        self._streams: set[PortStream] = set()
        self._ended = False

    @property
    def box(self) -> Box:
        name = self.tunnel.spec.box_ref.name
        if not (box := self._directory.seen(self.tunnel.namespace, name)) or not self.tunnel.leads_to(box):
            raise ApiError(Reason.BOX_NOT_FOUND, "the box of this tunnel is gone")
        return box

    async def open(self) -> PortStream:
        spec = self.tunnel.spec
        stream = await self._ports.open(self.box, spec.port, spec.transport, spec.address)
        if self._ended:
            stream.close()
            raise ApiError(Reason.NOT_FOUND, "the tunnel has been changed or withdrawn")
        self._streams.add(stream)
        stream.on_close.callback(self._streams.remove, stream)
        return stream

    async def serve(self, read: Read, write: Write) -> None:
        try:
            stream = await self.open()
        except (ApiError, GuestError) as error:
            raise ConnectionRefusedError(str(error)) from None
        await carry_either(self.tunnel.spec.transport, stream, read, write)

    def end(self) -> None:
        self._ended = True
        for stream in list(self._streams):
            stream.close()


class TunnelTable:
    def __init__(self, cluster: Cluster, directory: Directory, ports: Ports, host: str) -> None:
        self.synced = asyncio.Event()
        self._cluster = cluster
        self._directory = directory
        self._ports = ports
        self._host = host
        self._live: dict[str, LiveTunnel] = {}
        self._publishers: dict[str, asyncio.Task[None]] = {}
        self._news = asyncio.Event()

    def get(self, id: str) -> LiveTunnel | None:
        return self._live.get(id)

    async def wait(self, id: str, until: Callable[[LiveTunnel], bool]) -> LiveTunnel:
        while not ((live := self._live.get(id)) and until(live)):
            await self._news.wait()
        return live

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            async for event in watch(self._cluster, Tunnel):
                match event:
                    case Changed(tunnel):
                        await self._note(tunnel, tasks)
                    case Deleted(tunnel):
                        await self.remove(tunnel.id)
                    case _:
                        self.synced.set()
                self._announce()

    async def _note(self, tunnel: Tunnel, tasks: asyncio.TaskGroup) -> None:
        live = self._live.get(tunnel.id)
        if live and (live.tunnel.spec, _port_of(live.tunnel)) == (tunnel.spec, _port_of(tunnel)):
            live.tunnel = tunnel
            return
        await self.remove(tunnel.id)
        live = self._live[tunnel.id] = LiveTunnel(tunnel, self._directory, self._ports)
        if port := _port_of(tunnel):
            self._publishers[tunnel.id] = tasks.create_task(self._publish(live, port))

    async def remove(self, id: str) -> None:
        if live := self._live.pop(id, None):
            live.end()
        if publisher := self._publishers.pop(id, None):
            publisher.cancel()
            await asyncio.wait([publisher])  # The next tunnel may want its port.

    async def _publish(self, live: LiveTunnel, port: int) -> None:
        while True:
            try:
                async with serving(bind(self._host, port, live.tunnel.spec.transport), live.serve):
                    live.listening, live.bind_error = True, None
                    self._announce()
                    # Only until it has worked once: another gateway that still fails will say so again.
                    while not await self._report(live, None):
                        await asyncio.sleep(_REBIND_SECONDS)
                    await asyncio.Future()
            except OSError as error:
                if not live.bind_error:
                    log.warning("Cannot publish the tunnel %s on port %d: %s", live.tunnel.key, port, error)
                live.bind_error = os.strerror(error.errno) if error.errno else str(error)
                self._announce()
                await self._report(live, BindFailure(port=port, message=live.bind_error))
            await asyncio.sleep(_REBIND_SECONDS)

    async def _report(self, live: LiveTunnel, failure: BindFailure | None) -> bool:
        try:
            if failure != live.tunnel.status.bind_failure:
                await self._cluster.apply_status(
                    live.tunnel, _Report(bind_failure=failure), manager="boxwright-gateway"
                )
        except KubeError as error:
            log.warning("Cannot write the status of the tunnel %s: %s", live.tunnel.key, error)
            return False
        return True

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()


def _port_of(tunnel: Tunnel) -> int | None:
    """The spec has the last word, so a tunnel that is made Private closes even while no operator runs."""
    return tunnel.status.published_port if tunnel.spec.is_published else None
