"""Making, listing and withdrawing a box's tunnels, each with the right that it takes."""

import asyncio
import hashlib
import math
import time
from contextlib import suppress
from datetime import UTC, datetime

from boxwright.api.errors import ApiError, Reason
from boxwright.api.tunnels import CreateTunnel, TunnelInfo
from boxwright.crds.box import Box
from boxwright.crds.resource import READY, STALLED
from boxwright.crds.settings import Settings
from boxwright.crds.tunnel import Tunnel
from boxwright.crds.tunnel_urls import TunnelUrls
from boxwright.gateway.access.authorization import Right, may_exec
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.ports import Ports
from boxwright.gateway.failures import is_name
from boxwright.gateway.signing import Signer
from boxwright.gateway.tunnels.links import Links
from boxwright.gateway.tunnels.table import LiveTunnel, TunnelTable
from boxwright.kube import Cluster, ConflictError

_SETTLING_SECONDS, _LOOK_SECONDS = 60, 2


class Tunnels:
    def __init__(
        self, cluster: Cluster, directory: Directory, ports: Ports, signer: Signer, settings: Settings
    ) -> None:
        self.ports = ports
        self.table = TunnelTable(cluster, directory, ports, settings.gateway.host)
        self.links = Links(signer)
        self.urls = TunnelUrls(settings)
        self._cluster = cluster

    async def create(self, caller: Caller, box: Box, wanted: CreateTunnel, *, raw: bool = False) -> TunnelInfo:
        """The same wish again gives the same tunnel, with a new link. The tunnel goes when its box does."""
        await caller.require(may_exec(box.namespace, box.name))
        writer = await caller.writer(Right("create", "tunnels", box.namespace), may_exec=True)
        spec = wanted.model_dump(include={"port", "protocol", "visibility", "address"}, exclude_none=True)
        spec["boxRef"] = {"name": box.name, "uid": box.uid}
        if wanted.published_port:
            spec["publishedPort"] = wanted.published_port
        name = f"{box.name[:200].rstrip('.-')}-{wanted.port}-{hashlib.sha256(repr(spec).encode()).hexdigest()[:6]}"
        body = {"metadata": {"name": name, "ownerReferences": [box.as_owner()]}, "spec": spec}
        try:
            tunnel, is_new = await writer.create(Tunnel, box.namespace, body), True
        except ConflictError:
            tunnel, is_new = await self._find(box, name), False
            if tunnel.spec.to_json() != spec:
                raise ApiError(Reason.ALREADY_EXISTS, f"the tunnel {name} exists, and has been edited") from None
        try:
            return await self._usable(tunnel, wanted.link_seconds, raw=raw)
        except ApiError:
            if is_new:
                await writer.delete(tunnel)
            raise

    async def link(self, caller: Caller, box: Box, name: str, seconds: float) -> TunnelInfo:
        await caller.require(may_exec(box.namespace, box.name))
        tunnel = await self._find(box, name)
        if tunnel.spec.protocol != "HTTP":
            raise ApiError(Reason.INVALID_ARGUMENT, f"only HTTP has links, and the tunnel {name} is not HTTP")
        return await self._usable(tunnel, seconds)

    async def list(self, caller: Caller, box: Box) -> list[TunnelInfo]:
        await caller.require(Right("list", "tunnels", box.namespace))
        tunnels = await self._cluster.list(Tunnel, box.namespace, fields={"spec.boxRef.name": box.name})
        return [self._describe(tunnel) for tunnel in tunnels if tunnel.leads_to(box)]

    async def delete(self, caller: Caller, box: Box, name: str) -> None:
        writer = await caller.writer(Right("delete", "tunnels", box.namespace, name))
        tunnel = await self._find(box, name)
        await writer.delete(tunnel)
        await self.table.remove(tunnel.id)  # Ahead of the watch, so that it is closed when the caller hears so.

    async def _find(self, box: Box, name: str) -> Tunnel:
        tunnel = await self._cluster.get(Tunnel, name, box.namespace) if is_name(name) else None
        if not (tunnel and tunnel.leads_to(box)):
            raise ApiError(Reason.NOT_FOUND, f"the box {box.name} has no tunnel {name!r}")
        return tunnel

    async def _usable(self, tunnel: Tunnel, link_seconds: float, *, raw: bool = False) -> TunnelInfo:
        """With `raw`, the URL's user is a link for CONNECT."""
        live = await self._settled(tunnel)
        tunnel, info = live.tunnel, self._describe(live.tunnel)
        if (cause := tunnel.status.condition(STALLED)) and cause.holds:
            reason = Reason.INGRESS_DISABLED if cause.reason == "IngressDisabled" else Reason.INVALID_STATE
            raise ApiError(reason, cause.message)
        if live.bind_error:
            raise ApiError(Reason.INVALID_STATE, f"cannot publish on port {info.published_port}: {live.bind_error}")
        if tunnel.spec.protocol == "HTTP" and tunnel.spec.visibility == "Private":
            expires = math.ceil(time.time() + link_seconds)
            info.url = self.urls.on_gateway(await self.links.sign(live, expires))
            if raw:
                info.url = info.url.replace("://", f"://{await self.links.sign(live, expires, raw=True)}@", 1)
            info.expires_at = datetime.fromtimestamp(expires, UTC)
        return info

    async def _settled(self, tunnel: Tunnel) -> LiveTunnel:
        for _ in range(_SETTLING_SECONDS // _LOOK_SECONDS):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    return await self.table.wait(tunnel.id, _has_settled)
            found = await self._cluster.get(Tunnel, tunnel.name, tunnel.namespace)
            if not (found and found.uid == tunnel.uid):
                raise ApiError(Reason.NOT_FOUND, f"the tunnel {tunnel.name} was deleted before it was ready")
        raise ApiError(Reason.TIMEOUT, f"the operator has not taken up the tunnel {tunnel.name}")

    def _describe(self, tunnel: Tunnel) -> TunnelInfo:
        spec, status, state = tunnel.spec, tunnel.status, tunnel.status.condition(READY)
        is_http = spec.protocol == "HTTP"
        return TunnelInfo(
            name=tunnel.name,
            box=spec.box_ref.name,
            port=spec.port,
            protocol=spec.protocol,
            visibility=spec.visibility,
            published_port=status.published_port,
            url=self.urls.on_gateway(tunnel.id) if is_http and spec.visibility == "Public" else status.url,
            origin=self.urls.origin(tunnel) if is_http else None,
            ready=status.holds(READY),
            message=state.message if state else "",
        )


def _has_settled(live: LiveTunnel) -> bool:
    status = live.tunnel.status
    current = status.observed_generation >= live.tunnel.metadata.generation
    return current and (not status.published_port or live.listening or live.bind_error is not None)
