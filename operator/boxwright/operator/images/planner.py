"""Decides when an Image needs a build, and on which bases. A gateway carries the plan out."""

import contextlib
import hashlib
import json
import secrets
from collections.abc import Hashable
from math import inf

from boxwright.crds.build import BUILD_FAILED, BUILDER_PRESET, ContextFile
from boxwright.crds.core import ConfigMap
from boxwright.crds.image import Base, BuildPlan, Image, ImageStatus, ImageVersion, is_loaded
from boxwright.crds.resource import READY, Condition, Key, now, reconciling, stalled
from boxwright.kube.cluster import Cluster
from boxwright.operator.images.access import Access
from boxwright.operator.images.image_status import able_nodes
from boxwright.operator.images.lookups import Lookups
from boxwright.operator.view import View
from boxwright.registry.dockerfile import bases_of
from boxwright.registry.errors import Reason, RegistryError

SHORTEST_REFRESH_SECONDS = 1.0

_DECISIVE = {"dockerfile", "files", "uploads", "args", "target", "push"}


class Planner:
    def __init__(self, cluster: Cluster, view: View, access: Access, lookups: Lookups, system_namespace: str) -> None:
        self._cluster = cluster
        self._view = view
        self._access = access
        self._lookups = lookups
        self._system_namespace = system_namespace

    def marks(self, image: Image) -> Hashable:
        """Changes whenever a plan may have to, though the spec has not."""
        names = [base.names for base in image.status.plan.bases] if image.status.plan else []
        others = (self._image_named(image, name) for each in names for name in each)
        return image.reference, tuple(other and other.status.digest for other in others)

    async def plan(self, image: Image) -> BuildPlan:
        """Raises RegistryError."""
        build, earlier, moment = image.spec.build, image.status.plan, now()
        assert build
        if image.name == BUILDER_PRESET:
            raise RegistryError(Reason.INVALID_DOCKERFILE, "an Image of this name would have to build itself")
        if build.push:
            await self._access.destination(image.namespace, build.push)
        is_edited = not earlier or earlier.generation != image.metadata.generation
        is_refresh = not earlier or earlier.refresh_token != image.spec.refresh_token or refresh_in(image, earlier) <= 0
        if earlier and not is_edited:
            self._require_bases(image, earlier)
        known = [] if is_refresh or not earlier else [base.version for base in earlier.bases if not base.image]
        bases = [
            await self._base(image, reference, names, known)
            for reference, names in bases_of(build.dockerfile, build.args, build.target).items()
        ]
        inputs = [
            build.model_dump(mode="json", include=_DECISIVE),
            [base.version.digest for base in bases],
            [await self._content(image.namespace, file) for file in build.files],
            build.no_cache and [image.spec.refresh_token],
        ]
        fingerprint = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]
        wants_retry = (is_edited or is_refresh) and self._has_nothing_to_show(image.status)
        return BuildPlan(
            id=earlier.id if earlier and earlier.inputs == fingerprint and not wants_retry else secrets.token_hex(6),
            inputs=fingerprint,
            bases=bases,
            generation=image.metadata.generation,
            asked_at=earlier.asked_at if earlier and not is_edited else moment,
            refreshed_at=earlier.refreshed_at if earlier and not is_refresh else moment,
            refresh_token=image.spec.refresh_token,
        )

    def _require_bases(self, image: Image, plan: BuildPlan) -> None:
        """Or the name of a deleted Image would be sought in registries, and a stranger's image take its place."""
        for base in plan.bases:
            if base.image and not self._image_named(image, base.image):
                raise RegistryError(Reason.NOT_FOUND, f"its base, the Image {base.image}, has been deleted")

    def _has_nothing_to_show(self, status: ImageStatus) -> bool:
        """Whether the plan's build has failed, or its result is gone."""
        if not (build := status.planned_build) or build.is_running:
            return False
        if build.phase == "Failed" or status.reason in (Reason.NOT_FOUND, Reason.PULL_FAILED):
            return True
        current = status.current
        return bool(current and is_loaded(current.repository) and not able_nodes(current, self._view))

    async def _base(self, image: Image, reference: str, names: list[str], known: list[ImageVersion]) -> Base:
        if not (other := self._image_named(image, reference)):
            version = next((each for each in known if each.reference == reference), None)
            return Base(names=names, version=version or await self._lookups.fresh(image.namespace, reference))
        if self._builds_on(other, image):
            raise RegistryError(Reason.INVALID_DOCKERFILE, f"its base {other.name} is itself built on {image.name}")
        if not other.status.current:
            raise unavailable(other)
        return Base(names=names, image=other.name, version=other.status.current)

    def _image_named(self, asker: Image, name: str) -> Image | None:
        """An Image is never its own base, so one named `python` can start `FROM python`."""
        found = (self._view.images.get(Key(place, name)) for place in (asker.namespace, self._system_namespace))
        return next((image for image in found if image and image.key != asker.key), None)

    def _builds_on(self, image: Image, base: Image) -> bool:
        """Each would otherwise set the other's rebuild off, for ever."""
        pending, seen = [image], {image.key}
        while pending and base.key not in seen:
            if build := (each := pending.pop()).spec.build:
                with contextlib.suppress(RegistryError):
                    for name in bases_of(build.dockerfile, build.args, build.target):
                        if (other := self._image_named(each, name)) and other.key not in seen:
                            seen.add(other.key)
                            pending.append(other)
        return base.key in seen

    async def _content(self, namespace: str, file: ContextFile) -> str | None:
        """Of a ConfigMap's key. If that is missing, the builder will say so."""
        if not (ref := file.config_map_key_ref) or not (
            found := await self._cluster.get(ConfigMap, ref.name, namespace)
        ):
            return None
        return hashlib.sha256(found.binary_data.get(ref.key) or found.data.get(ref.key, "").encode()).hexdigest()


def refresh_in(image: Image, last: BuildPlan | ImageStatus | None) -> float:
    if image.spec.refresh_interval is None or last is None or last.refreshed_at is None:
        return inf
    interval = max(image.spec.refresh_interval, SHORTEST_REFRESH_SECONDS)
    return interval - (now() - last.refreshed_at).total_seconds()


def unavailable(image: Image) -> RegistryError:
    """Why an Image has no version to offer."""
    cause = image.status.condition(READY)
    if cause and image.status.has_settled and image.status.observed_generation == image.metadata.generation:
        return RegistryError(Reason.NOT_FOUND, f"the Image {image.name} is not to be had: {cause.message}")
    return RegistryError(Reason.BUILDING, f"the Image {image.name} is not ready yet")


def conditions_of(error: RegistryError) -> list[Condition]:
    return (reconciling if error.reason is Reason.BUILDING else stalled)(error.reason, error.message)


def with_build(status: ImageStatus, error: RegistryError | None) -> ImageStatus:
    """Until its build has succeeded, that is what an Image's conditions are about. `error` is the planner's."""
    build, kept = status.planned_build, "; boxes get the last good image" if status.current else ""
    if error:
        conditions = conditions_of(RegistryError(error.reason, error.message + kept))
    elif not build:
        conditions = reconciling("Building", f"waiting for a gateway to start the build{kept}")
    elif build.is_running:
        conditions = reconciling("Building", f"{build.message or build.step or 'starting the builder'}{kept}")
    elif build.phase == "Failed":
        conditions = stalled(build.reason or BUILD_FAILED, build.message + kept)
    else:
        return status
    return status.replace(conditions=conditions)
