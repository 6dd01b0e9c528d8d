"""The Image resource."""

from collections import Counter
from datetime import datetime
from typing import Annotated

from pydantic import Field

from boxwright.crds.box import ImageReference, ResolvedImage
from boxwright.crds.build import Build, BuildStatus
from boxwright.crds.resource import Column, Duration, Model, Resource, Status, exactly_one
from boxwright.crds.shape import Size, raised
from boxwright.crds.units import int_or_string
from boxwright.crds.warmth import Start, WarmList, WarmStatus
from boxwright.crds.workload import NumberOrText

VERSIONS_KEPT = 10
USERS_LISTED = 20

# An image that was loaded from an archive is in no registry. Its reference says whose it is, and what it runs on.
LOADED_HOST = "loaded.boxwright.local"
BUCKET_HOST = "bucket.boxwright.local"  # Likewise, for one that any node can get from the bucket.


def loaded_repository(namespace: str, architecture: str, host: str = LOADED_HOST) -> str:
    return f"{host}/{namespace}/{architecture}"


def is_loaded(repository: str) -> bool:
    return repository.startswith(f"{LOADED_HOST}/")


def is_in_bucket(repository: str) -> bool:
    return repository.startswith(f"{BUCKET_HOST}/")


class ImageSpec(Model):
    rules = (exactly_one("reference", "build"),)

    reference: ImageReference | None = Field(
        None, description="An OCI or Docker image. A change affects only later boxes."
    )
    build: Build | None = Field(None, description="A Dockerfile to build the image from, and again when it changes.")
    refresh_interval: Duration | None = Field(
        None,
        description="How often to look the tag, or a build's bases, up again. Unless set, they stay as they are.",
    )
    refresh_token: Annotated[str, NumberOrText, int_or_string(256)] | None = Field(
        None, description="Any change does that at once, and tries a failed build again."
    )
    start: Start | None = Field(None, description="An app that is already running when a box of this Image starts.")
    warm: WarmList = Field(default_factory=list, description="Spare VMs to keep running, for new boxes to take.")
    min_size: Size | None = Field(
        None, description="Boxes and spares of a smaller `size` get this one. A box's `resources` still override it."
    )

    @property
    def spare_counts(self) -> Counter[Size]:
        return sum((Counter({raised(each.size, self.min_size): each.count}) for each in self.warm), Counter())


class ImageVersion(Model):
    reference: str = Field(description="The image as it was typed.")
    repository: str = Field(description="Its registry host and path, in full.")
    digest: str = Field(description="What the tag resolved to.")
    manifests: dict[str, str] = Field(description="For each CPU architecture, the digest of its manifest.")
    resolved_at: datetime | None = Field(None, description="When the tag was first seen at this digest.")

    @property
    def architectures(self) -> list[str]:
        return sorted(self.manifests)

    def for_architecture(self, architecture: str) -> ResolvedImage | None:
        if (manifest := self.manifests.get(architecture)) is None:
            return None
        return ResolvedImage(
            reference=self.reference, repository=self.repository, digest=self.digest, manifest_digest=manifest
        )


class Base(Model):
    names: list[str] = Field(description="How the Dockerfile writes it, with and without its ARGs filled in.")
    image: str | None = Field(None, description="The Image or preset that it is, if any.")
    version: ImageVersion = Field(description="What it resolved to.")


class BuildPlan(Model):
    id: str = Field(description="A new value asks for a build.")
    inputs: str = Field(description="A hash of all that decides the result.")
    bases: list[Base] = Field(default_factory=list, description="The images that the Dockerfile takes from.")
    generation: int = Field(description="The generation of the spec that it is for.")
    asked_at: datetime = Field(description="When that generation was first seen.")
    refreshed_at: datetime = Field(description="When the bases' tags were last looked up.")
    refresh_token: str | None = Field(None, description="The `spec.refreshToken` of that look-up.")


class PullProgress(Model):
    bytes_done: int = Field(description="Bytes downloaded so far.")
    bytes_total: int = Field(description="Bytes to download in all.")
    percent: int = Field(description="The first as a share of the second.")


class ImageStatus(Status):
    digest: str | None = Field(None, description="What new boxes get. Unset while the image is not to be had.")
    versions: list[ImageVersion] = Field(
        default_factory=list, description=f"The last {VERSIONS_KEPT} digests that it has had, newest first."
    )
    refreshed_at: datetime | None = Field(None, description="When the tag was last looked up with success.")
    refresh_token: str | None = Field(None, description="The `spec.refreshToken` of that look-up.")
    node_name: str | None = Field(None, description="The node that pulls it ahead of any box, and keeps it.")
    progress: PullProgress | None = Field(None, description="How far that node's pull is.")
    size: str | None = Field(None, description="Its unpacked size, such as 1.4Gi.")
    used_by: list[str] = Field(
        default_factory=list,
        description=f"Up to {USERS_LISTED} boxes that name it or run one of its versions.",
    )
    used_by_count: int = Field(0, description="How many boxes use it. For a preset, that is in all namespaces.")
    warm: list[WarmStatus] = Field(default_factory=list, description="How `spec.warm` is shared among the nodes.")
    spares: int = Field(0, description="How many spares are ready, of all sizes.")
    plan: BuildPlan | None = Field(None, description="What the operator has made of `spec.build`.")
    build: BuildStatus | None = Field(None, description="The latest build, as the gateway that drives it reports.")

    @property
    def planned_build(self) -> BuildStatus | None:
        """The build of the present plan, once it has begun."""
        return self.build if self.plan and self.build and self.build.id == self.plan.id else None

    def is_being_built_on(self, node: str) -> bool:
        return (build := self.planned_build) is not None and build.is_running and build.node_name == node

    def is_kept_by(self, node: str) -> bool:
        return node == self.node_name or any(entry.node_name == node for entry in self.warm)

    @property
    def current(self) -> ImageVersion | None:
        return self.versions[0] if self.digest and self.versions else None

    def has_had(self, image: ResolvedImage | ImageVersion) -> bool:
        return any((each.repository, each.digest) == (image.repository, image.digest) for each in self.versions)


class Image(Resource):
    """An Image gives a container image a name for boxes to use, holds it at one digest, and pulls it ahead of time."""

    kind = "Image"
    plural = "images"
    selectable = (".status.nodeName",)
    columns = (
        Column("Reference", ".spec.reference"),
        Column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Pulled%", ".status.progress.percent", "integer"),
        Column("Size", ".status.size"),
        Column("Boxes", ".status.usedByCount", "integer"),
        Column("Spares", ".status.spares", "integer"),
        Column("Digest", ".status.digest", wide=True),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    )

    spec: ImageSpec = Field(description="Which image it stands for.")
    status: ImageStatus = Field(default_factory=ImageStatus, description="What that is at present.")

    @property
    def reference(self) -> str:
        """What it stands for: the spec's reference or the last good build, and nothing before there is one."""
        return self.spec.reference or (self.status.build and self.status.build.reference) or ""

    @property
    def current_build(self) -> BuildStatus | None:
        """The build of the spec as it is now, once it has begun."""
        plan = self.status.plan
        return self.status.planned_build if plan and plan.generation == self.metadata.generation else None

    @property
    def pinned_reference(self) -> str | None:
        """`repository@digest` of the newest version, unless the spec now asks for another look-up."""
        if not self.status.versions or self.status.refresh_token != self.spec.refresh_token:
            return None
        newest = self.status.versions[0]
        return f"{newest.repository}@{newest.digest}" if newest.reference == self.reference else None
