"""Streams an archive to a node, which keeps the image or snapshot in it."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterable, AsyncIterator
from datetime import timedelta
from typing import TypeVar

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.core import Lease, Node
from boxwright.crds.node_link import LOAD_SECONDS, Loaded, LoadImage, PublishImage, Request, write_pieces
from boxwright.crds.node_report import LEASE_PREFIX, LEASE_SECONDS, NodeReport
from boxwright.crds.resource import Model, now
from boxwright.crds.settings import Settings
from boxwright.crds.units import format_quantity
from boxwright.gateway.nodes import Nodes
from boxwright.kube import Cluster
from boxwright.registry import errors as registry

Outcome = TypeVar("Outcome", bound=Model)

_REASONS: dict[str, Reason] = {
    registry.Reason.TOO_LARGE: Reason.NO_ROOM,
    registry.Reason.PULL_FAILED: Reason.UNAVAILABLE,
}


class Loader:
    def __init__(self, cluster: Cluster, nodes: Nodes, settings: Settings) -> None:
        self._cluster = cluster
        self._nodes = nodes
        self._settings = settings

    async def load(self, namespace: str, archive: AsyncIterable[bytes], size: int | None) -> str:
        """Returns the reference by which that namespace can use the image."""
        async with self.delivering(LoadImage(namespace=namespace), archive, size, Loaded) as outcome:
            if outcome.reason:
                raise ApiError(_REASONS.get(outcome.reason, Reason.INVALID_ARGUMENT), outcome.message)
            return outcome.reference

    @contextlib.asynccontextmanager
    async def delivering(
        self,
        request: Request,
        archive: AsyncIterable[bytes],
        size: int | None,
        answer: type[Outcome],
        node: str | None = None,
    ) -> AsyncIterator[Outcome]:
        """Yields what the node makes of the archive, and hangs up afterwards."""
        check_size(size or 0, limits.IMAGE_ARCHIVE_BYTES)
        if not (node and isinstance(request, PublishImage)):  # A build may finish on a node that is being drained.
            node = await self._choose_node(node)
        reader, writer = await self._nodes.open(node, request)
        try:
            try:
                async with asyncio.timeout(LOAD_SECONDS), asyncio.TaskGroup() as tasks:
                    sending = tasks.create_task(_send(archive, writer))
                    outcome = answer.model_validate_json(await reader.readline())  # A refusal can come at any time.
                    sending.cancel()
            except* ApiError as failures:
                raise failures.exceptions[0] from None
            except* (OSError, ValueError):
                raise ApiError(Reason.UNAVAILABLE, f"the node {node} broke off the load") from None
            yield outcome
        finally:
            writer.transport.abort()

    async def ready_nodes(self) -> list[tuple[Node, NodeReport]]:
        leases = {lease.name: lease for lease in await self._cluster.list(Lease, self._settings.system_namespace)}
        fresh_since = now() - timedelta(seconds=LEASE_SECONDS)
        ready = []
        for node in await self._cluster.list(Node):
            lease = leases.get(LEASE_PREFIX + node.name)
            if not (lease and lease.spec.renew_time and lease.spec.renew_time > fresh_since):
                continue
            if (report := NodeReport.from_lease(lease)) and not report.problem:
                ready.append((node, report))
        return ready

    async def _choose_node(self, wanted: str | None) -> str:
        """If possible one that takes any box, since the image's boxes will have no other."""
        nodes = (node for node, _ in await self.ready_nodes() if not node.spec.unschedulable)
        if not (ready := [node for node in nodes if wanted in (None, node.name)]):
            subject = f"the node {wanted} is not" if wanted else "no node is"
            raise ApiError(Reason.UNAVAILABLE, f"{subject} ready to take the archive")
        return random.choice([node for node in ready if not node.spec.taints] or ready).name


async def _send(archive: AsyncIterable[bytes], writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):  # The reader hears of it too.
        await write_pieces(within(archive, limits.IMAGE_ARCHIVE_BYTES), writer)


async def within(archive: AsyncIterable[bytes], limit: int) -> AsyncIterator[bytes]:
    sent = 0
    async for piece in archive:
        sent += len(piece)
        check_size(sent, limit)
        yield piece


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ApiError(Reason.TOO_LARGE, f"the archive is larger than the limit of {format_quantity(limit)}")
