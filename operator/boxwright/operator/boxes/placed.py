"""What the operator still does for a Box that has a node: resets, and deletions that its spec asks for."""

from boxwright.crds.box import Box, ResolvedImage
from boxwright.crds.lifecycle import EXPIRED, ResetStatus
from boxwright.crds.resource import READY, Key, Model
from boxwright.kube import Cluster, ReconcileQueue
from boxwright.operator import MANAGER
from boxwright.operator.images import ImageResolver
from boxwright.operator.view import View
from boxwright.registry.errors import Reason, RegistryError

_RETRY_SECONDS = 10.0


class _Placement(Model):
    """The part of a placed box's status that is the operator's."""

    id: str | None
    node_name: str | None
    image: ResolvedImage | None
    reset: ResetStatus


class PlacedBoxReconciler:
    def __init__(self, cluster: Cluster, view: View, resolver: ImageResolver) -> None:
        self._cluster = cluster
        self._view = view
        self._resolver = resolver
        self.queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile)
        view.boxes.subscribe(self._box_changed)

    def _box_changed(self, _: Box | None, box: Box | None) -> None:
        if box and box.status.node_name and not box.deleting and (box.awaits_reset or _is_spent(box)):
            self.queue.add(box.key)

    async def _reconcile(self, key: Key) -> float | None:
        box = self._view.boxes.get(key)
        if not box or box.deleting or not box.status.node_name:
            return None
        if _is_spent(box):
            await self._cluster.delete(box)
            return None
        if not box.spec.reset or not box.awaits_reset:
            return None
        status = box.status
        try:
            image = await self._newest_image(box) if box.spec.reset.pull else status.image
            reset = ResetStatus(token=box.spec.reset.token)
        except RegistryError as error:
            image, reset = status.image, (status.reset or ResetStatus()).replace(error=error.message)
        if reset != status.reset:
            placement = _Placement(id=status.id, node_name=status.node_name, image=image, reset=reset)
            self._view.boxes.wrote(await self._cluster.apply_status(box, placement, manager=MANAGER, guard=True))
        return _RETRY_SECONDS if reset.error else None

    async def _newest_image(self, box: Box) -> ResolvedImage:
        resolution = await self._resolver.resolve(box, fresh=True)
        report = self._view.reports.get(box.status.node_name or "")
        if image := report and resolution.for_architecture(report.architecture):
            return image
        raise RegistryError(Reason.WRONG_ARCHITECTURE, "the box's node is down, or the image no longer suits it")


def _is_spent(box: Box) -> bool:
    status, lifecycle = box.status, box.spec.lifecycle
    ready = status.condition(READY)
    if status.phase != "Stopped" or status.observed_generation != box.metadata.generation or not ready:
        return False
    has_run = status.started_at is not None
    return (lifecycle.remove_on_stop and has_run) or (lifecycle.on_expiry == "Delete" and ready.reason == EXPIRED)
