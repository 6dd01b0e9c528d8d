"""The node agent: its parts, put together."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import NoReturn

from boxwright.aio.waiting import wait_for_event
from boxwright.crds.box import BoxSpec
from boxwright.crds.node_report import RENEW_SECONDS, NodeReport, TemplateReport
from boxwright.crds.settings import Settings
from boxwright.kube import Cluster, Events, KubeError
from boxwright.kube.broker_client import Certificate
from boxwright.monitoring.metrics import export
from boxwright.node.boxes.manager import BoxManager
from boxwright.node.boxes.room import Room, node_budget
from boxwright.node.boxes.services import Services
from boxwright.node.broker import Broker
from boxwright.node.bucket.transfers import Bucket
from boxwright.node.forks import Forks
from boxwright.node.host import Host
from boxwright.node.image_files import ImageFiles
from boxwright.node.images import ImageStore, StoredImage
from boxwright.node.images.prefetch import prefetch_images
from boxwright.node.kept import keep_counting
from boxwright.node.link import LinkServer
from boxwright.node.metrics import collect
from boxwright.node.network import Egress
from boxwright.node.saves import Save
from boxwright.node.snapshots import Snapshots
from boxwright.node.spares.apps import Apps
from boxwright.node.spares.making import Maker
from boxwright.node.spares.stock import Spares
from boxwright.node.templates import Template
from boxwright.node.vmm.brake import Brake
from boxwright.node.vmm.choice import Choice
from boxwright.node.volumes.mounter import Mounter
from boxwright.registry.manifests import HOST_ARCHITECTURE

_COMPONENT = "boxwright-node"
_REPORT_PAUSE = 0.5
_EVICTION_SECONDS = 10

logger = logging.getLogger(__name__)


class NodeAgent:
    def __init__(
        self, name: str, address: str, state: Path, settings: Settings, cluster: Cluster, broker: Broker, vmm: Choice
    ) -> None:
        assert settings.node.kit_dir
        logger.info("Running boxes on %s, since %s", vmm.label, vmm.reason)
        self._name = name
        self._state = state
        self._address = address
        self._port = 0
        self._certificate = Certificate(broker, server=True)
        self._settings = settings
        self._news = asyncio.Event()
        host = Host(state, settings.node.kit_dir, vmm, idle_vmms=settings.node.idle_vmms, on_change=self._news.set)
        events = Events(cluster, _COMPONENT)
        images = ImageStore(state / "images", settings.node.image_cache_size, self._news.set)
        egress = Egress(state, settings.network, lambda *report: self._boxes.note_refusals(*report), host.jails.cgroup)
        room, apps = Room(node_budget(settings.node.budget, state)), Apps(host, egress)
        maker = Maker(host, images, broker, apps)
        bucket = Bucket(state, broker.grant, is_configured=settings.bucket.name is not None)
        self._services = Services(
            cluster=cluster,
            events=events,
            broker=broker,
            images=images,
            host=host,
            egress=egress,
            room=room,
            snapshots=Snapshots(name, state, cluster, events, bucket, room, self._copy_box),
            bucket=bucket,
            forks=Forks(state, self._copy_box),
            volumes=Mounter(name, state, settings, cluster, events, broker, room, host.jails.cgroup),
            apps=apps,
            spares=Spares(name, settings.system_namespace, state, maker, room, self._news.set),
        )
        self._boxes: BoxManager = BoxManager(name, state, self._services)

    async def run(self, ready: asyncio.Event) -> None:
        services = self._services
        await self._boxes.adopt()
        async with self._serving_gateways(), asyncio.TaskGroup() as tasks:
            tasks.create_task(export(partial(collect, self._boxes, services.room, self._state)))
            tasks.create_task(Brake(services.host.jails).run())
            tasks.create_task(self._certificate.keep_fresh())
            tasks.create_task(services.egress.run())
            tasks.create_task(services.volumes.run())
            tasks.create_task(self._boxes.run())
            tasks.create_task(services.events.run())
            tasks.create_task(services.host.pool.keep_filled())
            tasks.create_task(services.host.stems.run())
            await self._boxes.synced.wait()
            tasks.create_task(keep_counting(self._state, services.room, self._news.set))
            tasks.create_task(services.snapshots.run())
            tasks.create_task(services.spares.run(services.cluster))
            tasks.create_task(services.bucket.run())
            tasks.create_task(self._keep_reporting(ready))
            tasks.create_task(self._keep_evicting())
            await prefetch_images(services.cluster, self._name, services.images, services.broker, self._build_default)

    @contextlib.asynccontextmanager
    async def _serving_gateways(self) -> AsyncIterator[None]:
        services = self._services
        link = LinkServer(self._boxes, ImageFiles(services.images, services.broker), services.snapshots)
        settings = self._settings.node
        servers = [await link.listen(self._address, settings.port, self._certificate)]
        self._port = servers[0].sockets[0].getsockname()[1]
        if settings.socket_dir:
            servers.append(await link.listen_locally(settings.socket_dir, self._name))
        try:
            yield
        finally:
            for server in servers:
                server.close()

    async def _copy_box(self, uid: str, draft: Path, *, memory: bool, flush: bool) -> Save:
        return await self._boxes.copy(uid, draft, memory=memory, flush=flush)

    async def _build_default(self, image: StoredImage) -> None:
        await self._services.host.templates.ensure(self._default_template(image))

    def _default_template(self, image: StoredImage) -> Template:
        return self._services.host.templates.describe(image, BoxSpec().shape, new_disk=True)

    def _in_use(self) -> set[Path]:
        images = self._services.images
        prefetched = (image for image in images.held() if image.folder in images.pinned())
        templates = {self._default_template(image).folder for image in prefetched}
        return self._boxes.in_use() | self._services.spares.in_use() | self._services.host.stems.in_use() | templates

    async def _keep_reporting(self, reported: asyncio.Event) -> NoReturn:
        while True:
            self._news.clear()
            try:
                lease = self._report().lease(self._name, self._settings.system_namespace)
                await self._services.cluster.apply(lease, manager=_COMPONENT)
                reported.set()
            except KubeError as error:
                logger.warning("Could not renew the node's Lease: %s", error)
                self._news.set()
            await asyncio.sleep(_REPORT_PAUSE)
            await wait_for_event(self._news, RENEW_SECONDS)

    def _report(self) -> NodeReport:
        services = self._services
        return NodeReport(
            architecture=HOST_ARCHITECTURE,
            vmm=services.host.vmm.label,
            cpu=services.host.platform.cpu,
            host=self._address,
            port=self._port,
            budget=services.room.budget,
            images=services.images.reports(),
            pools=services.spares.reports(),
            templates=[
                TemplateReport(manifest_digest=image.manifest_digest, cpus=cpus, memory=memory, disk=disk)
                for image in services.images.held()
                for cpus, memory, disk in services.host.templates.shapes(image.folder)
            ],
        )

    async def _keep_evicting(self) -> NoReturn:
        while True:
            await asyncio.sleep(_EVICTION_SECONDS)
            try:
                await self._services.images.evict(self._in_use)
            except Exception:
                logger.exception("Could not evict unused images")
