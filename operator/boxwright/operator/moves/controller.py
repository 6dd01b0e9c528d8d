"""The parts, put together."""

import asyncio

from boxwright.crds.settings import Settings
from boxwright.kube import Cluster, Events
from boxwright.operator.boxes.reconciler import BoxReconciler
from boxwright.operator.broker.grants import Grants
from boxwright.operator.moves.boxes import BoxMover
from boxwright.operator.moves.lost import LostNodes
from boxwright.operator.moves.snapshots import SnapshotMover
from boxwright.operator.moves.sweeper import Sweeper
from boxwright.operator.view import View


class MoveController:
    def __init__(self, cluster: Cluster, view: View, settings: Settings, events: Events, placer: BoxReconciler) -> None:
        lost = LostNodes(view, settings.operator.node_grace_seconds, settings.operator.lease_seconds)
        has_bucket = settings.bucket.name is not None
        self._boxes = BoxMover(cluster, view, events, placer, lost, has_bucket=has_bucket)
        self._snapshots = SnapshotMover(cluster, view, lost)
        self._sweeper = Sweeper(cluster, view, Grants(cluster, settings)) if has_bucket else None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for part in (self._boxes.queue, self._snapshots.queue, self._sweeper):
                if part:
                    tasks.create_task(part.run())
