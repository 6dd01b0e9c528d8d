"""Nodes with no VMs. To the API server they are node agents: the same tokens, watches, Leases and writes."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeVar

from boxwright.crds.box import NODE_FINALIZER, Box, BoxStatus
from boxwright.crds.broker import NODE_ACCOUNT
from boxwright.crds.node_report import RENEW_SECONDS, Budget, ImageReport, NodeReport, TemplateReport
from boxwright.crds.resource import now, ready, settle
from boxwright.crds.shape import SIZES
from boxwright.kube import ApiError, Changed, Cluster, Events, watch
from boxwright.local.control_plane import SYSTEM_NAMESPACE
from tests.support.cluster import Kubernetes

T = TypeVar("T")

BOXES_A_NODE = 64
_MANAGER = "boxwright-node"
_WRITERS = 64  # Past 200 writes at once, the API server refuses some.
_SMALL = SIZES["small"]


class SimulatedNodes:
    """Each holds the image and its template, and has a box running as soon as it sees it and `may_report` is set."""

    def __init__(self, kubernetes: Kubernetes, count: int, repository: str, digest: str) -> None:
        self.names = [f"simulated-{number:03}" for number in range(count)]
        self.placed: dict[str, float] = {}  # When each box's node first saw it.
        self.settled = 0  # How many boxes have had all their writes.
        self.may_report = asyncio.Event()
        self._kubernetes = kubernetes
        self._report = NodeReport(
            architecture="amd64",
            vmm="none",
            budget=Budget(cpus=BOXES_A_NODE, memory=BOXES_A_NODE * _SMALL.memory, disk=BOXES_A_NODE * _SMALL.disk),
            images=[ImageReport(repository=repository, manifest_digest=digest, state="Ready")],
            templates=[TemplateReport(manifest_digest=digest, cpus=1, memory=_SMALL.memory, disk=_SMALL.disk)],
        )
        self._writers = asyncio.Semaphore(_WRITERS)
        for name in self.names:
            kubernetes.register_node(name)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for name in self.names:
                tasks.create_task(self._run_one(name))

    async def _run_one(self, name: str) -> None:
        kubeconfig = self._kubernetes.kubeconfig_for(NODE_ACCOUNT, node=name)
        async with await Cluster.connect(kubeconfig) as cluster, asyncio.TaskGroup() as tasks:
            events = Events(cluster, _MANAGER)
            tasks.create_task(events.run())
            tasks.create_task(self._renew(cluster, name))
            async for event in watch(cluster, Box, fields={"status.nodeName": name}):
                if isinstance(event, Changed) and event.obj.uid not in self.placed:
                    self.placed[event.obj.uid] = asyncio.get_running_loop().time()
                    tasks.create_task(self._report_running(cluster, events, event.obj))

    async def _renew(self, cluster: Cluster, name: str) -> None:
        pause = random.uniform(0, RENEW_SECONDS)  # Real nodes do not start together.
        while True:
            await _until_taken(lambda: cluster.apply(self._report.lease(name, SYSTEM_NAMESPACE), manager=_MANAGER))
            await asyncio.sleep(pause)
            pause = RENEW_SECONDS

    async def _report_running(self, cluster: Cluster, events: Events, box: Box) -> None:
        await self.may_report.wait()
        generation = box.metadata.generation
        conditions = settle(ready("Running"), box.status.conditions, generation)
        status = BoxStatus(observed_generation=generation, conditions=conditions, phase="Running", started_at=now())
        async with self._writers:
            written = await _until_taken(lambda: cluster.apply_status(box, status, manager=_MANAGER))
            await _until_taken(lambda: cluster.add_finalizer(written, NODE_FINALIZER))
        events.normal(box, "Running", "Running")
        self.settled += 1


async def _until_taken(write: Callable[[], Awaitable[T]]) -> T:
    """A node agent too tries again when the API server has too many requests."""
    while True:
        try:
            return await write()
        except ApiError as error:
            if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                raise
        await asyncio.sleep(0.5)
