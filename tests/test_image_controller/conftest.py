"""The operator's image code, with the operator's own rights, between a real API server and a real registry."""

import asyncio
import contextlib

import pytest

from boxwright.crds.box import Box, BoxStatus
from boxwright.crds.core import Node
from boxwright.crds.image import Image
from boxwright.crds.node_report import Budget, NodeReport
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import READY, Key
from boxwright.crds.settings import Settings
from boxwright.kube import Changed, Cluster, Deleted, watch
from boxwright.kube.events import Events
from boxwright.operator.images import ImageController, image_reconciler, login_reconciler, lookups
from boxwright.operator.view import View
from boxwright.registry.errors import RegistryError
from tests.support import images
from tests.support.registry import PASSWORD, USERNAME, run_registry
from tests.support.waiting import eventually_async

SYSTEM = Settings().system_namespace


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(image_reconciler, "GATHER_SECONDS", 0.05)
    monkeypatch.setattr(image_reconciler, "RETRY_SECONDS", 0.2)
    monkeypatch.setattr(login_reconciler, "SECRET_POLL_SECONDS", 0.1)
    monkeypatch.setattr(login_reconciler, "DELETION_POLL_SECONDS", 0.1)
    monkeypatch.setattr(lookups, "FAILURE_SECONDS", (0.1, 0.1))
    monkeypatch.setattr(lookups, "TAG_SECONDS", (3600, 3600))  # Time passes only where a test says so.


@pytest.fixture
def registry(tmp_path):
    with run_registry(tmp_path / "registry", auth=True) as running:
        yield running


@pytest.fixture
def push(registry, tmp_path_factory):
    """Pushes a new image under `name`, and returns its digest."""

    def push_new(name, to=registry, architecture="amd64"):
        folder = tmp_path_factory.mktemp("layout")
        layout = images.write_layout(folder, images.Image([[images.file(folder.name)]], architecture=architecture))
        to.push(layout, name)
        return layout.digest

    return push_new


@pytest.fixture
def other_namespace(control_plane):
    with control_plane.fresh_namespace() as name:
        yield name


@pytest.fixture
async def operator(control_plane, namespace, other_namespace, registry):
    async with (
        await Cluster.connect(control_plane.kubeconfig) as admin,
        await Cluster.connect(control_plane.kubeconfig_for("boxwright-operator")) as cluster,
    ):
        running = Operator(control_plane, admin, cluster, [namespace, other_namespace, SYSTEM], registry)
        await running.clear()
        await running.start()
        yield running
        await running.stop()
        await running.clear()


class Operator:
    """It sees only the test's namespaces, so what other tests left behind sends it to no registry."""

    def __init__(self, kubernetes, admin, cluster, namespaces, registry):
        self.kubernetes, self.admin, self.namespace, self.registry = kubernetes, admin, namespaces[0], registry
        self._cluster, self._namespaces, self._tasks = cluster, namespaces, []

    async def start(self, **settings):
        await self.stop()
        self.view, events = View(), Events(self._cluster, "test", delay=0)
        controller = ImageController(self._cluster, self.view, Settings(**settings), events)
        self.resolver = controller.resolver
        feeds = [(store, name) for store in self._stores() for name in self._namespaces]
        filled = asyncio.Barrier(len(feeds) + 1)
        self._tasks = [asyncio.create_task(self._feed(store, name, filled)) for store, name in feeds]
        await filled.wait()
        self._tasks += [asyncio.create_task(part.run()) for part in (controller, events)]

    async def stop(self):
        for task in self._tasks:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def clear(self):
        for namespace in self._namespaces:
            for kind in (Box, Image, RegistryLogin):
                for obj in await self.admin.list(kind, namespace):
                    await self.admin.patch(obj, {"metadata": {"finalizers": []}})
                    await self.admin.delete(obj)

    def _stores(self):
        return self.view.boxes, self.view.images, self.view.logins

    async def _feed(self, store, namespace, filled):
        async for event in watch(self._cluster, store.kind, namespace):
            if isinstance(event, Changed):
                store.put(event.obj)
            elif isinstance(event, Deleted):
                store.remove(event.obj.key, event.obj.uid)
            else:
                await filled.wait()

    def apply(self, kind, name, namespace=None, **spec):
        manifest = {"apiVersion": "boxwright.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.kubernetes.apply(manifest, namespace or self.namespace)

    def apply_secret(self, name="password", namespace=None, password=PASSWORD, hosts=None):
        metadata = {"name": name, "annotations": {"boxwright.dev/hosts": hosts or self.registry.host}}
        data = {"username": USERNAME, "password": password}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}
        self.kubernetes.apply(secret, namespace or self.namespace)

    async def log_in(self, name="login", namespace=None, **spec):
        self.apply_secret(name, namespace)
        spec = {"host": self.registry.host, "transport": "http", "secretRef": {"name": name}, **spec}
        self.apply("RegistryLogin", name, namespace, **spec)
        return await self.until(RegistryLogin, name, "LoggedIn", namespace=namespace)

    async def until(self, kind, name, reason=None, where=lambda status: True, namespace=None):
        """Waits for a status that is about the present spec, and returns the object."""
        store = next(store for store in self._stores() if store.kind is kind)

        def settled():
            obj = store.get(Key(namespace or self.namespace, name))
            assert obj
            assert obj.status.observed_generation == obj.metadata.generation
            assert reason in (None, obj.status.condition(READY).reason), obj.status.condition(READY)
            assert where(obj.status), obj.status
            return obj

        return await eventually_async(settled)

    def resolve(self, namespace=None, **spec):
        return self.resolver.resolve(Box(metadata={"namespace": namespace or self.namespace}, spec=spec))

    async def outcome(self, namespace=None, **spec):
        """The digest, or else the reason why there is none."""
        try:
            return (await self.resolve(namespace, **spec)).digest
        except RegistryError as error:
            return error.reason

    async def until_outcome(self, expected, namespace=None, **spec):
        async def as_expected():
            assert await self.outcome(namespace, **spec) == expected
            return True

        await eventually_async(as_expected)

    async def place_box(self, name, namespace=None, **spec):
        box = await self.admin.create(Box(metadata={"name": name, "namespace": namespace or self.namespace}, spec=spec))
        image = (await self.resolver.resolve(box)).for_architecture("amd64")
        box = await self.admin.apply_status(box, BoxStatus(image=image), manager="test")
        await eventually_async(lambda: self.view.boxes.has_seen(box.key, box.metadata.resource_version))
        return box

    def report(self, node, *held, architecture="amd64", **node_spec):
        """Puts a node's report in the view."""
        report = NodeReport(architecture=architecture, vmm="", budget=Budget(cpus=1, memory=1, disk=1), images=held)
        lease = report.lease(node, SYSTEM)
        known = self.view.leases.get(lease.key)
        version = str(int(known.metadata.resource_version) + 1) if known else "1"
        self.view.nodes.put(Node(metadata={"name": node, "resourceVersion": version}, spec=node_spec))
        spec = lease.spec.replace(lease_duration_seconds=3600)
        self.view.leases.put(lease.replace(metadata=lease.metadata.replace(resource_version=version), spec=spec))
