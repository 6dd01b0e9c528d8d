"""Takes a Box from its creation to its placement, and says meanwhile what it is waiting for."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from boxwright.crds.box import NODE_FINALIZER, Box, BoxStatus, ResolvedImage
from boxwright.crds.box_status import ResetStatus
from boxwright.crds.core import Node
from boxwright.crds.image import Image
from boxwright.crds.quota import OVER_QUOTA
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import READY, STALLED, Condition, Key, now, reconciling, settle, stalled
from boxwright.crds.storage import in_bucket
from boxwright.crds.volume import Volume
from boxwright.crds.warmth import TAKING_SPARE
from boxwright.kube import Cluster, ConflictError, Events, ReconcileQueue
from boxwright.operator import MANAGER
from boxwright.operator.boxes.fork_secrets import inheritance_with_copies
from boxwright.operator.boxes.ids import new_id
from boxwright.operator.boxes.ledger import Ledger
from boxwright.operator.boxes.placement import Candidate, Obstacle, Reason, place
from boxwright.operator.boxes.sources import Source, UnusableError, from_parent, from_snapshot
from boxwright.operator.dependents import Dependents
from boxwright.operator.images import ImageResolver, Resolution
from boxwright.operator.images.planner import conditions_of
from boxwright.operator.quotas.keeper import Quotas
from boxwright.operator.view import View
from boxwright.operator.volumes.bindings import Bindings
from boxwright.registry.errors import RegistryError

_QUIET_SECONDS = 1.0  # A quicker look-up is not worth a status write.
_SOONEST_RETRY, _LATEST_RETRY = 2.5, 30.0


class _Lookup(NamedTuple):
    task: asyncio.Task[Resolution]
    started: float


class BoxReconciler:
    def __init__(
        self, cluster: Cluster, view: View, resolver: ImageResolver, events: Events, quotas: Quotas, bindings: Bindings
    ) -> None:
        self._cluster = cluster
        self._view = view
        self._resolver = resolver
        self._events = events
        self._quotas = quotas
        self._bindings = bindings
        self._ledger = Ledger()
        self._promised: dict[str, dict[str, str]] = defaultdict(dict)
        self._lookups: dict[Key, _Lookup] = {}
        self._wanting_a_node: dict[Key, None] = {}  # longest wait first
        self._wanting_volumes: set[Key] = set()
        self.queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile)
        self._parents = Dependents(view.boxes, self.queue.add)
        self._snapshots = Dependents(view.snapshots, self.queue.add)
        view.boxes.subscribe(self._box_changed)
        view.volumes.subscribe(self._volume_changed)
        view.nodes.subscribe(self._node_changed)
        view.reports.subscribe(self._report_changed)
        view.images.subscribe(self._image_changed)
        view.logins.subscribe(self._login_changed)

    def _box_changed(self, old: Box | None, new: Box | None) -> None:
        if old and not new:
            self._forget(old.key)
            self.release(old)
        if not new:
            return
        if new.status.node_name:
            self._forget(new.key)
            if self._ledger.claim(new, new.status.node_name):
                self._offer_nodes()
        is_edited = not old or old.metadata.generation != new.metadata.generation
        if new.deleting or (is_edited and not new.status.node_name):
            self.queue.add(new.key)

    def _volume_changed(self, old: Volume | None, new: Volume | None) -> None:
        if new and new.status.node_name:
            self._ledger.claim(new, new.status.node_name)
        elif old and not new:
            self.release(old)
        if volume := new or old:
            for key in self._wanting_volumes:
                if key.namespace == volume.namespace:
                    self.queue.add(key)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old and not new:
            for box in self._view.boxes:
                if box.deleting and box.status.node_name == old.name:
                    self.queue.add(box.key)
        if not (old and new and (old.spec, old.metadata.labels) == (new.spec, new.metadata.labels)):
            self._offer_nodes()

    def _report_changed(self, node: str) -> None:
        self._promised.pop(node, None)
        self._offer_nodes()

    def _image_changed(self, old: Image | None, new: Image | None) -> None:
        if (image := new or old) and not (
            old and new and (old.spec, old.status.digest) == (new.spec, new.status.digest)
        ):
            for box in self._view.boxes:
                if box.spec.image_name == image.name:
                    self._look_again(box)

    def _login_changed(self, old: RegistryLogin | None, new: RegistryLogin | None) -> None:
        if login := new or old:
            for box in self._view.boxes.in_namespace(login.namespace):
                self._look_again(box)

    def _look_again(self, box: Box) -> None:
        if not box.status.node_name:
            self._drop_lookup(box.key)
            self.queue.add(box.key)

    def _offer_nodes(self) -> None:
        for key in self._wanting_a_node:
            self.queue.add(key)

    def claim(self, box: Box, node: str) -> None:
        self._ledger.claim(box, node)

    def release(self, obj: Box | Volume) -> None:
        if self._ledger.release(obj):
            self._offer_nodes()

    def _forget(self, key: Key) -> None:
        self._wanting_a_node.pop(key, None)
        self._wanting_volumes.discard(key)
        self._parents.forget(key)
        self._snapshots.forget(key)
        self._drop_lookup(key)

    def _drop_lookup(self, key: Key) -> None:
        if lookup := self._lookups.pop(key, None):
            lookup.task.cancel()

    async def _reconcile(self, key: Key) -> float | None:
        box = self._view.boxes.get(key)
        if box and box.deleting:
            await self._release_if_node_is_gone(box)
        if not box or box.deleting or box.status.node_name:
            return None
        self.release(box)  # what an earlier pass claimed, if its write failed
        try:
            source = self._source(box)
            return await (self._place_copy(box, source) if source else self._resolve_and_place(box))
        except UnusableError as error:
            await self._report(box, error.conditions)
            return None

    def _source(self, box: Box) -> Source | None:
        if snapshot := box.spec.snapshot_ref:
            return from_snapshot(snapshot.name, self._snapshots.follow(box.key, snapshot.name))
        if parent := box.spec.fork_ref:
            return from_parent(parent.name, self._parents.follow(box.key, parent.name))
        return None

    async def _place_copy(self, box: Box, source: Source) -> float | None:
        box = box.replace(spec=box.spec.inheriting(source.origin.inherited))
        source.check_fits(box.spec)
        box = await self._within_quota(box)
        candidates = [each for each in self.candidates() if source.is_served_by(each.node.name, each.report)]
        if not candidates:
            self._wanting_a_node[box.key] = None
            raise UnusableError("NodeGone", f"The {source} is kept on {source.node}, which no longer exists.")
        images = {each.report.architecture: source.image for each in candidates if each.report}
        return await self._place(box, images, candidates, source)

    async def _resolve_and_place(self, box: Box) -> float | None:
        key = box.key
        lookup = self._lookups.get(key) or self._start_lookup(box)
        if not lookup.task.done():
            if (quiet := lookup.started + _QUIET_SECONDS - time.monotonic()) > 0:
                return quiet
            if not box.status.conditions:
                await self._report(box, reconciling("ResolvingImage", "Asking the registry for the image."))
            return None
        del self._lookups[key]
        try:
            resolution = lookup.task.result()
        except RegistryError as error:
            self._wanting_a_node.pop(key, None)
            await self._report(box, conditions_of(error))
            return _retry_seconds(box)
        images = {name: image for name in resolution.architectures if (image := resolution.for_architecture(name))}
        box = await self._within_quota(box.replace(spec=box.spec.at_least(resolution.min_size)))
        return await self._place(box, images, self.candidates())

    def _start_lookup(self, box: Box) -> _Lookup:
        """In a task of its own, so that one namespace's silent registry cannot take up the queue's workers."""

        def finished(task: asyncio.Task[Resolution]) -> None:
            if not task.cancelled():
                task.exception()  # The box may be gone before anyone reads it, which is nothing to log.
                self.queue.add(box.key)

        lookup = self._lookups[box.key] = _Lookup(asyncio.create_task(self._resolver.resolve(box)), time.monotonic())
        lookup.task.add_done_callback(finished)
        return lookup

    async def _within_quota(self, box: Box) -> Box:
        # The written box lacks what its source or Image adds to the spec, until the placement records that.
        box = (await self._quotas.admit(box, self.queue.add)).replace(spec=box.spec)
        if not ((known := self._view.boxes.get(box.key)) and known.uid == box.uid):  # Nothing would release its room.
            raise ConflictError(HTTPStatus.CONFLICT, "the box was deleted meanwhile")
        if box.status.allowance and box.status.allowance.refusal:
            raise UnusableError(OVER_QUOTA, box.status.allowance.refusal, stuck=False)
        return box

    def candidates(self) -> list[Candidate]:
        nodes, reports = {node.metadata.name: node for node in self._view.nodes}, self._view.reports
        return [
            Candidate(node, reports.get(name), self._ledger.used(name), self._promised[name])
            for name, node in nodes.items()
        ]

    async def _place(
        self, box: Box, images: Mapping[str, ResolvedImage], candidates: list[Candidate], source: Source | None = None
    ) -> float | None:
        if box.spec.volumes:
            self._wanting_volumes.add(box.key)
        needs = self._bindings.needs(box)
        outcome = place(box, images, needs.narrow(candidates), source.cargo if source else None)
        if isinstance(outcome, Obstacle):
            self._wanting_a_node[box.key] = None
            if outcome.reason is Reason.ARCHITECTURE:  # which a new push of the tag may mend
                await self._report(box, stalled(*outcome))
                return _retry_seconds(box)
            bound = f" The {source} is kept on {source.node}." if source and not in_bucket(source.storage) else ""
            await self._report(box, reconciling(outcome.reason, f"{outcome.message}{bound} {needs.why}".rstrip()))
            return None
        self._wanting_a_node.pop(box.key, None)
        self._ledger.claim(box, outcome.node)  # Nothing was awaited since the choice, so the room is still there.
        if outcome.spare:
            self._promised[outcome.node][box.uid] = outcome.spare
        self._bindings.promise(box, outcome.node)
        message = f"Placed on {outcome.node}, with {outcome.image.repository}@{outcome.image.digest}."
        reset = box.spec.reset and ResetStatus(token=box.spec.reset.token)
        origin = source.origin if source else None
        if source and isinstance(source.holder, Box):
            origin = source.origin.replace(inherited=await inheritance_with_copies(self._cluster, source.holder, box))
        placed = BoxStatus(id=new_id(), node_name=outcome.node, image=outcome.image, origin=origin, reset=reset)
        if (
            await self._write(box, placed, reconciling(TAKING_SPARE if outcome.spare else "Placed", message))
            and not box.spec.fork_ref
        ):  # It has no choice.
            self._events.normal(box, "Placed", message)
        return None

    async def _report(self, box: Box, conditions: list[Condition]) -> None:
        before, after = box.status.condition(READY), conditions[0]
        if await self._write(box, BoxStatus(), conditions) and not (before and before.reason == after.reason):
            post = self._events.normal if after.reason == "ResolvingImage" else self._events.warning
            post(box, after.reason, after.message)

    async def _write(self, box: Box, status: BoxStatus, conditions: list[Condition]) -> bool:
        """Guarded, so that a stale view can neither place a box twice nor overwrite its node's report."""
        generation = box.metadata.generation
        conditions = settle(conditions, box.status.conditions, generation)
        status = status.replace(observed_generation=generation, conditions=conditions)
        if status == box.status:
            return False
        written = await self._cluster.apply_status(box, status, manager=MANAGER, guard=True)
        self._view.boxes.wrote(written)
        return written is not None

    async def _release_if_node_is_gone(self, box: Box) -> None:
        node = box.status.node_name
        if not node or NODE_FINALIZER not in box.metadata.finalizers or self._view.nodes.get(Key("", node)):
            return
        if await self._cluster.get(Node, node) is None:  # The view may only be behind.
            await self._cluster.remove_finalizer(box, NODE_FINALIZER)
            self._events.warning(box, "NodeGone", f"The node {node} no longer exists, so nothing was cleaned up on it.")


def _retry_seconds(box: Box) -> float:
    """Nothing tells us when an image is pushed, so we ask: less often the longer that the box has been stuck."""
    stuck = box.status.condition(STALLED)
    since = stuck.last_transition_time if stuck and stuck.holds else None
    return min(max((now() - since).total_seconds() / 4 if since else 0, _SOONEST_RETRY), _LATEST_RETRY)
