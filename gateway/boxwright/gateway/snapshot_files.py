"""Exporting a snapshot to a file, and importing one. A node does the work, and the gateway passes the bytes on."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing

from boxwright.api.errors import ApiError, Reason
from boxwright.api.snapshots import ImportSnapshot
from boxwright.crds import node_link
from boxwright.crds.snapshot import Snapshot
from boxwright.gateway.access.authorization import Right
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.images.loading import Loader
from boxwright.gateway.nodes import Nodes
from boxwright.gateway.snapshots import Snapshots
from boxwright.kube import Cluster

_REASONS = {"InvalidFile": Reason.INVALID_ARGUMENT, "NodeDiskFull": Reason.NO_ROOM}
_CLAIMING_SECONDS = 300


class SnapshotFiles:
    def __init__(self, cluster: Cluster, snapshots: Snapshots, nodes: Nodes, loader: Loader) -> None:
        self._cluster = cluster
        self._snapshots = snapshots
        self._nodes = nodes
        self._loader = loader

    async def export(self, caller: Caller, namespace: str, name: str) -> AsyncGenerator[bytes]:
        """It takes the right to restore the snapshot, since the file holds all that a box from it would."""
        snapshot = await self._snapshots.require_restorable(caller, namespace, name)
        request = node_link.ExportSnapshot(namespace=namespace, uid=snapshot.uid)
        archive = self._nodes.archive(
            snapshot.status.node_name or "", request, f"the snapshot {name} cannot be exported"
        )
        async with aclosing(archive):
            async for piece in archive:
                yield piece

    async def take_in(
        self, caller: Caller, namespace: str, wanted: ImportSnapshot, archive: AsyncIterable[bytes], size: int | None
    ) -> Snapshot:
        """The Snapshot is created only once a node has checked the whole file."""
        writer = await caller.writer(Right("create", Snapshot.plural, namespace))
        if await self._cluster.get(Snapshot, wanted.name, namespace):
            raise ApiError(Reason.ALREADY_EXISTS, f"there is a snapshot {wanted.name} already")
        request = node_link.ImportSnapshot(namespace=namespace)
        async with self._loader.delivering(request, archive, size, node_link.Imported, wanted.node) as outcome:
            if not outcome.upload:
                raise ApiError(_REASONS.get(outcome.reason, Reason.UNAVAILABLE), outcome.message)
            spec = {"upload": outcome.upload.to_json(), "memory": outcome.has_memory}
            snapshot = await writer.create(Snapshot, namespace, {"metadata": {"name": wanted.name}, "spec": spec})
            try:
                snapshot = await self._snapshots.settled(snapshot, _CLAIMING_SECONDS)
            finally:
                if not (is_taken := snapshot.status.taken_at is not None):
                    await writer.delete(snapshot)
        if not is_taken:
            raise ApiError(
                Reason.UNAVAILABLE, f"the snapshot {wanted.name} was not imported ({snapshot.status.reason})"
            )
        return snapshot
