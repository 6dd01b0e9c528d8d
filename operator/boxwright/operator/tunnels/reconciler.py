"""Gives each Tunnel its URL, port and Service, and says whether its box can be reached."""

import asyncio
import base64
import secrets
from contextlib import suppress

from boxwright.crds.box import Box
from boxwright.crds.core import Secret
from boxwright.crds.resource import Condition, Key, Metadata, ready, reconciling, stalled
from boxwright.crds.settings import Settings
from boxwright.crds.tunnel import LINK_SECRET, LINK_SECRET_KEY, Tunnel, TunnelStatus
from boxwright.crds.tunnel_urls import TunnelUrls
from boxwright.kube import Cluster, ConflictError, Events
from boxwright.kube.queue import ReconcileQueue
from boxwright.operator.images.status import report
from boxwright.operator.tunnels.ports import NoPortError, choose_port
from boxwright.operator.tunnels.services import NameTakenError, TunnelServices
from boxwright.operator.view import View

_NAME_TAKEN_SECONDS = 10.0  # Others' Services are not watched.


class TunnelReconciler:
    """Construct it before the view is filled, and run it afterwards."""

    def __init__(self, cluster: Cluster, view: View, settings: Settings, events: Events) -> None:
        self._cluster = cluster
        self._view = view
        self._settings = settings
        self._events = events
        self._urls = TunnelUrls(settings)
        self._by_box: dict[Key, set[Key]] = {}
        self._awaiting_port: set[Key] = set()
        self._has_link_key = asyncio.Event()
        # One at a time, so that no two tunnels take the same port.
        self._queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile, concurrency=1)
        self._services = TunnelServices(cluster, settings, self._queue.add)
        view.tunnels.subscribe(self._tunnel_changed)
        view.boxes.subscribe(self._box_changed)

    async def run(self) -> None:
        key: ReconcileQueue[str] = ReconcileQueue(self._make_link_key, concurrency=1)
        key.add(LINK_SECRET)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(key.run())
            await self._has_link_key.wait()
            tasks.create_task(self._services.run())
            await self._services.synced.wait()
            await self._queue.run()

    def _tunnel_changed(self, old: Tunnel | None, new: Tunnel | None) -> None:
        if new:
            self._by_box.setdefault(_box_key(new), set()).add(new.key)
            self._queue.add(new.key)
        elif old:
            self._by_box[_box_key(old)].remove(old.key)
            if not self._by_box[_box_key(old)]:
                del self._by_box[_box_key(old)]
            self._queue.add(old.key)
        if old and old.status.published_port not in (None, new and new.status.published_port):
            for key in self._awaiting_port:
                self._queue.add(key)

    def _box_changed(self, old: Box | None, new: Box | None) -> None:
        if box := new or old:
            for key in self._by_box.get(box.key, ()):
                self._queue.add(key)

    async def _reconcile(self, key: Key) -> float | None:
        self._awaiting_port.discard(key)
        if not (tunnel := self._view.tunnels.get(key)):
            await self._services.keep(key)
            return None
        port, again = None, None
        try:
            if tunnel.spec.is_published:
                port = choose_port(tunnel, self._view.tunnels, self._settings.tunnels)
            await self._services.keep(key, tunnel, port)
            conditions = _conditions(tunnel, self._view.boxes.get(_box_key(tunnel)), port)
            status = TunnelStatus(conditions=conditions, url=self._urls.of(tunnel, port), published_port=port)
        except NoPortError as error:
            self._awaiting_port.add(key)
            await self._services.keep(key)
            status = TunnelStatus(conditions=stalled(error.reason, str(error)))
        except NameTakenError as error:
            status = TunnelStatus(conditions=stalled("ServiceNameTaken", str(error)), published_port=port)
            again = _NAME_TAKEN_SECONDS
        ours = tunnel.replace(status=tunnel.status.replace(bind_failure=None))  # That field is the gateways'.
        await report(self._cluster, self._events, self._view.tunnels, ours, status)
        return again

    async def _make_link_key(self, name: str) -> None:
        metadata = Metadata(name=name, namespace=self._settings.system_namespace)
        secret = Secret(metadata=metadata, data={LINK_SECRET_KEY: base64.b64encode(secrets.token_bytes(32))})
        with suppress(ConflictError):
            await self._cluster.create(secret)
        self._has_link_key.set()


def _box_key(tunnel: Tunnel) -> Key:
    return Key(tunnel.namespace, tunnel.spec.box_ref.name)


def _conditions(tunnel: Tunnel, box: Box | None, port: int | None) -> list[Condition]:
    name = tunnel.spec.box_ref.name
    if (failure := tunnel.status.bind_failure) and failure.port == port:
        return stalled("PortUnavailable", f"a gateway cannot listen on port {port}: {failure.message}")
    if box is None:
        return reconciling("BoxNotFound", f"there is no box {name}")
    if not tunnel.leads_to(box):
        return stalled("BoxReplaced", f"the box {name} is not the one that spec.boxRef.uid names")
    if box.spec.network.ingress.mode == "Disabled":
        return stalled("IngressDisabled", f"the box {name} has spec.network.ingress.mode: Disabled")
    if box.status.phase == "Pending":
        return reconciling("BoxPending", f"the box {name} has not started yet")
    if box.status.phase == "Failed":
        return stalled("BoxFailed", f"the box {name} has failed")
    if box.status.phase != "Running" and not box.is_dozing:
        return ready("BoxNotRunning", f"it will carry traffic when the box {name} runs")
    return ready("Open", f"it leads to port {tunnel.spec.port} of the box {name}")
