"""A tunnel's in-cluster Service.

A Service selects pods only in its own namespace. So one beside the gateway leads to the published port, and the one
that the user asked for is an alias of that.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic import Field

from boxwright.crds.resource import GROUP, Key, Metadata, Resource
from boxwright.crds.settings import Settings
from boxwright.crds.tunnel import Tunnel
from boxwright.kube import Changed, Cluster, ConflictError, Deleted, watch
from boxwright.operator.view import Store

_LABELS = {f"{GROUP}/part-of": "tunnel"}
_OWNER = f"{GROUP}/tunnel"


class Service(Resource):
    api_version = "v1"
    kind = "Service"
    plural = "services"

    spec: dict[str, Any] = Field(default_factory=dict)


class NameTakenError(Exception):
    pass


class TunnelServices:
    def __init__(self, cluster: Cluster, settings: Settings, on_change: Callable[[Key], None]) -> None:
        self.synced = asyncio.Event()
        self._cluster = cluster
        self._settings = settings
        self._on_change = on_change
        self._store = Store(Service)

    async def run(self) -> None:
        """Also brings up the tunnels that were deleted while no operator ran."""
        async for event in watch(self._cluster, Service, labels=_LABELS):
            match event:
                case Changed(service):
                    self._store.put(service)
                    self._on_change(_owner_of(service))
                case Deleted(service):
                    self._store.remove(service.key, service.uid)
                    self._on_change(_owner_of(service))
                case _:
                    self.synced.set()

    async def keep(self, key: Key, tunnel: Tunnel | None = None, published_port: int | None = None) -> None:
        """Leave exactly the Services that the tunnel needs, which are none unless it holds a port."""
        wanted = self._wanted(tunnel, published_port) if tunnel and published_port else []
        present = {service.key: service for service in self._store if _owner_of(service) == key}
        for name in present.keys() - {service.key for service in wanted}:
            await self._cluster.delete(present[name])
        for service in wanted:
            if service.key not in present:
                await self._create(service)
            elif not service.spec.items() <= present[service.key].spec.items():
                await self._cluster.patch(present[service.key], {"spec": service.spec})

    async def _create(self, service: Service) -> None:
        try:
            self._store.put(await self._cluster.create(service))
        except ConflictError:
            raise NameTakenError(f"the Service {service.name} exists already, and is not this tunnel's") from None

    def _wanted(self, tunnel: Tunnel, published_port: int) -> list[Service]:
        if not (asked := tunnel.spec.service):
            return []
        settings, inner = self._settings.tunnels, Key(self._settings.system_namespace, f"tunnel-{tunnel.id}")
        port = {"port": asked.port or tunnel.spec.port, "targetPort": published_port, "protocol": tunnel.spec.transport}
        target = f"{inner.name}.{inner.namespace}.svc.{settings.cluster_domain}"
        specs: dict[Key, dict[str, Any]] = {
            Key(tunnel.namespace, asked.name): {"type": "ExternalName", "externalName": target},
            inner: {"selector": settings.gateway_labels, "ports": [port]},
        }
        owner = {_OWNER: str(tunnel.key)}
        return [
            Service(metadata=Metadata(**key._asdict(), labels=_LABELS, annotations=owner), spec=spec)
            for key, spec in specs.items()
        ]


def _owner_of(service: Service) -> Key:
    namespace, _, name = service.metadata.annotations.get(_OWNER, "").partition("/")
    return Key(namespace, name)
