"""Holds each Image at a digest, refreshes it when asked, and reports on it."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf

from boxwright.crds.box import Box
from boxwright.crds.core import Node
from boxwright.crds.image import VERSIONS_KEPT, Image, ImageStatus, ImageVersion, is_loaded
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import Key, now, stalled
from boxwright.crds.settings import Settings
from boxwright.kube.cluster import Cluster
from boxwright.kube.events import Events
from boxwright.kube.queue import ReconcileQueue
from boxwright.operator.images.access import Access
from boxwright.operator.images.image_status import with_pull, with_users
from boxwright.operator.images.lookups import Lookups
from boxwright.operator.images.planner import Planner, refresh_in, with_build
from boxwright.operator.images.spares import with_spares
from boxwright.operator.images.status import report
from boxwright.operator.view import View
from boxwright.registry.errors import Reason, RegistryError

RETRY_SECONDS = 10.0
GATHER_SECONDS = 1.0  # Changes to boxes and node reports wait this long, so a burst of them costs one write.

_ALONE = ", and only there: there is neither a bucket nor a spec.build.push"


@dataclass(frozen=True)
class _Check:
    """The last call to an Image's registry."""

    inputs: Hashable
    next_at: float
    error: RegistryError | None
    plan_error: RegistryError | None


class ImageReconciler:
    def __init__(
        self, cluster: Cluster, view: View, settings: Settings, events: Events, access: Access, lookups: Lookups
    ) -> None:
        self._cluster = cluster
        self._view = view
        self._settings = settings
        self._events = events
        self._access = access
        self._lookups = lookups
        self._planner = Planner(cluster, view, access, lookups, settings.system_namespace)
        self._checks: dict[Key, _Check] = {}
        self._gathered: set[Key] = set()
        self.queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile)
        view.images.subscribe(self._image_changed)
        view.logins.subscribe(self._login_changed)
        view.boxes.subscribe(self._box_changed)
        view.reports.subscribe(self._report_changed)
        view.nodes.subscribe(self._node_changed)

    def _image_changed(self, old: Image | None, new: Image | None) -> None:
        if not (image := new or old):
            return
        if not (old and new and (old.spec, old.status.build) == (new.spec, new.status.build)):
            self.queue.add(image.key)
        if not (old and new and old.status.digest == new.status.digest):
            for other in self._view.images:  # It may be their base.
                if other.spec.build and image.namespace in (other.namespace, self._settings.system_namespace):
                    if (check := self._checks.get(other.key)) and check.plan_error:
                        del self._checks[other.key]
                    self.queue.add(other.key)

    def _login_changed(self, old: RegistryLogin | None, new: RegistryLogin | None) -> None:
        if login := new or old:
            for image in self._view.images.in_namespace(login.namespace):
                self.queue.add(image.key)

    def _box_changed(self, old: Box | None, new: Box | None) -> None:
        if (box := new or old) and not (old and new and old.status.image == new.status.image):
            runs = [each.status.image for each in (old, new) if each and each.status.image]
            for image in self._view.images:
                is_visible = image.namespace in (box.namespace, self._settings.system_namespace)
                if is_visible and (image.name == box.spec.image_name or any(map(image.status.has_had, runs))):
                    self._add_soon(image.key)

    def _report_changed(self, node: str) -> None:
        for image in self._view.images:
            is_homeless = not image.status.progress or self._view.reports.get(image.status.node_name or "") is None
            if image.status.node_name == node or is_homeless or image.spec.warm:
                self._add_soon(image.key)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and not (old and new and old.spec == new.spec):
            self._report_changed(node.name)

    def _add_soon(self, key: Key) -> None:
        def add() -> None:
            self._gathered.remove(key)
            self.queue.add(key)

        if key not in self._gathered:
            self._gathered.add(key)
            asyncio.get_running_loop().call_later(GATHER_SECONDS, add)

    async def _reconcile(self, key: Key) -> float | None:
        image = self._view.images.get(key)
        if image is None:
            self._checks.pop(key, None)
            return None
        status, check = image.status, self._checks.get(key)
        marks = self._access.fingerprint(image.namespace), self._planner.marks(image)
        inputs = (image.uid, image.metadata.generation, marks)
        if check is None or check.inputs != inputs or check.next_at <= time.monotonic():
            status, error = await self._ask_registry(image) if image.reference else (status, None)
            status, plan_error = await self._with_plan(image, status)
            pause = RETRY_SECONDS if error or plan_error else refresh_in(image, status.plan or status)
            check = _Check(inputs, time.monotonic() + pause, error, plan_error)
        if status.current:
            remark = _ALONE if image.spec.build and is_loaded(status.current.repository) else ""
            remark += f"; the last look-up failed: {check.error.message}" if check.error else ""
            status = with_pull(status, status.current, self._view, remark)
        elif check.error:
            conditions = stalled(check.error.reason, check.error.message)
            status = status.replace(node_name=None, progress=None, size=None, conditions=conditions)
        if image.spec.build:
            status = with_build(status, check.plan_error)
        status = with_spares(status, image, self._view)
        status = with_users(status, image, self._view, is_preset=image.namespace == self._settings.system_namespace)
        ours = image.replace(status=image.status.replace(build=None))  # That part is the gateway's.
        await report(self._cluster, self._events, self._view.images, ours, status.replace(build=None))
        self._checks[key] = check  # Only now, since what it found is lost if the write fails.
        return None if check.next_at == inf else max(0, check.next_at - time.monotonic())

    async def _with_plan(self, image: Image, status: ImageStatus) -> tuple[ImageStatus, RegistryError | None]:
        try:
            return status.replace(plan=await self._planner.plan(image) if image.spec.build else None), None
        except RegistryError as error:
            return status, error

    async def _ask_registry(self, image: Image) -> tuple[ImageStatus, RegistryError | None]:
        """Look the tag up if that is due. Otherwise see that the namespace may still read the digest that it has."""
        status, pinned = image.status, image.pinned_reference
        # A layout is replaced when Boxwright is upgraded, and takes its old digests with it.
        if pinned and (refresh_in(image, status) <= 0 or status.versions[0].repository in self._settings.layouts):
            pinned = None
        try:
            found = await self._lookups.fresh(image.namespace, pinned or image.reference)
        except RegistryError as error:
            is_same_image = status.current and status.current.reference == image.reference
            return (
                status if is_same_image and error.reason is Reason.UNREACHABLE else status.replace(digest=None)
            ), error
        if not pinned:
            status = status.replace(
                versions=_with_newest(found, status.versions),
                refreshed_at=now(),
                refresh_token=image.spec.refresh_token,
            )
        return status.replace(digest=found.digest), None


def _with_newest(found: ImageVersion, versions: list[ImageVersion]) -> list[ImageVersion]:
    if versions and versions[0].replace(resolved_at=None) == found:
        return versions
    others = [each for each in versions if (each.repository, each.digest) != (found.repository, found.digest)]
    return [found.replace(resolved_at=now().replace(microsecond=0)), *others][:VERSIONS_KEPT]
