"""What the operator still does for a Box that has a node: resets, rollbacks, and deletions that its spec asks for."""

import time

from boxwright.crds.box import Box, ResolvedImage
from boxwright.crds.box_status import EARLIER_IMAGES, ResetStatus
from boxwright.crds.lifecycle import EXPIRED, VM_DIED
from boxwright.crds.origin import Origin
from boxwright.crds.resource import READY, Key, Model
from boxwright.crds.snapshot import Snapshot
from boxwright.kube import Cluster, ReconcileQueue
from boxwright.operator import MANAGER
from boxwright.operator.boxes.sources import Source, UnusableError, from_snapshot
from boxwright.operator.dependents import Dependents
from boxwright.operator.images import ImageResolver
from boxwright.operator.view import View
from boxwright.registry.errors import Reason, RegistryError

_RETRY_SECONDS = 10.0


class _Placement(Model):
    """The part of a placed box's status that is the operator's."""

    id: str | None
    node_name: str | None
    image: ResolvedImage | None
    origin: Origin | None
    reset: ResetStatus


class _UploadingError(Exception):
    pass


class PlacedBoxReconciler:
    def __init__(self, cluster: Cluster, view: View, resolver: ImageResolver, *, has_bucket: bool) -> None:
        self._has_bucket = has_bucket
        self._cluster = cluster
        self._view = view
        self._resolver = resolver
        self.queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile)
        self._snapshots = Dependents(view.snapshots, self.queue.add)
        self._resting_since: dict[str, float] = {}  # By uid. The next operator counts afresh, which is safe.
        view.boxes.subscribe(self._box_changed)

    def _box_changed(self, before: Box | None, box: Box | None) -> None:
        if before and not (box and box.uid == before.uid and _awaits_removal(box)):
            self._resting_since.pop(before.uid, None)
        if not box or not box.status.node_name or box.deleting:
            return
        if _is_unsettled(box) or _is_spent(box) or _awaits_removal(box):
            self.queue.add(box.key)

    async def _reconcile(self, key: Key) -> float | None:
        self._snapshots.forget(key)
        box = self._view.boxes.get(key)
        if not box or box.deleting or not box.status.node_name:
            return None
        seconds_left = self._seconds_left(box)
        if _is_spent(box) or seconds_left == 0:
            await self._cluster.delete(box, guard=True)  # It may have been renewed just now. We hear of any change.
            return None
        if not _is_unsettled(box):
            return seconds_left
        status, before = box.status, box.status.reset or ResetStatus()
        try:
            image, reset = await self._accept(box)
        except _UploadingError:  # We hear of its end.
            return None
        except (RegistryError, UnusableError) as error:
            why = error.message if isinstance(error, RegistryError) else str(error)
            image, reset = _image_of_disk(box), before.replace(error=why)
        earlier = [each for each in (status.image, *before.earlier_images) if each and each != image]
        reset = reset.replace(earlier_images=earlier[:EARLIER_IMAGES])
        if reset != status.reset:
            placement = _Placement(
                id=status.id, node_name=status.node_name, image=image, origin=status.origin, reset=reset
            )
            self._view.boxes.wrote(await self._cluster.apply_status(box, placement, manager=MANAGER, guard=True))
        return _RETRY_SECONDS if reset.error else None

    def _seconds_left(self, box: Box) -> float | None:
        if not _awaits_removal(box):
            return None
        since = self._resting_since.setdefault(box.uid, time.monotonic())
        return max(since + (box.spec.lifecycle.remove_after or 0) - time.monotonic(), 0)

    async def _accept(self, box: Box) -> tuple[ResolvedImage | None, ResetStatus]:
        if not (reset := box.spec.reset) or not box.awaits_reset:  # Withdrawn. Its error must not pass for the next's.
            return _image_of_disk(box), (box.status.reset or ResetStatus()).replace(error=None)
        if reset.snapshot_ref:
            source = await self._rollback_source(box, reset.snapshot_ref.name)
            return source.image, ResetStatus(token=reset.token, snapshot=source.origin.snapshot)
        return await self._newest_image(box) if reset.pull else _image_of_disk(box), ResetStatus(token=reset.token)

    async def _rollback_source(self, box: Box, name: str) -> Source:
        self._snapshots.follow(box.key, name)
        # Not from the view: a client takes an error as final, so none may come of being behind.
        source = from_snapshot(name, await self._cluster.get(Snapshot, name, box.namespace))
        node = box.status.node_name or ""
        if not source.is_served_by(node, self._view.reports.get(node)):
            if self._has_bucket and (not source.storage or source.storage.place == "Uploading"):
                raise _UploadingError
            message = f"The {source} is kept on {source.node}, and the box is on {box.status.node_name}."
            raise UnusableError("SnapshotElsewhere", message)
        source.check_fits(box.spec)
        return source

    async def _newest_image(self, box: Box) -> ResolvedImage:
        resolution = await self._resolver.resolve(box, fresh=True)
        report = self._view.reports.get(box.status.node_name or "")
        if image := report and resolution.for_architecture(report.architecture):
            return image
        raise RegistryError(Reason.WRONG_ARCHITECTURE, "the box's node is down, or the image no longer suits it")


def _is_unsettled(box: Box) -> bool:
    has_failed = bool(box.status.reset and box.status.reset.error)
    return box.awaits_reset or has_failed or _image_of_disk(box) != box.status.image


def _image_of_disk(box: Box) -> ResolvedImage | None:
    """An earlier one if a reset was withdrawn before the node had carried it out. A node can ask for no other."""
    status = box.status
    is_current = status.observed_generation == box.metadata.generation
    earlier = status.reset.earlier_images if status.reset and is_current else []
    return next((image for image in earlier if image.manifest_digest == status.disk_image), status.image)


def _awaits_removal(box: Box) -> bool:
    status = box.status
    if not box.spec.lifecycle.remove_after or status.observed_generation != box.metadata.generation:
        return False
    return box.is_dozing or (status.phase == "Stopped" and status.started_at is not None) or status.reason == VM_DIED


def _is_spent(box: Box) -> bool:
    status, lifecycle = box.status, box.spec.lifecycle
    ready = status.condition(READY)
    if status.phase != "Stopped" or status.observed_generation != box.metadata.generation or not ready:
        return False
    has_run = status.started_at is not None
    return (lifecycle.remove_on_stop and has_run) or (lifecycle.on_expiry == "Delete" and ready.reason == EXPIRED)
