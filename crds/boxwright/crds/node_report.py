"""What a node agent tells the operator, as JSON in an annotation of the Lease that it renews."""

from functools import cached_property
from typing import Literal, Self

from pydantic import Field

from boxwright.crds.compatibility import Platform
from boxwright.crds.core import Lease, LeaseSpec
from boxwright.crds.resource import GROUP, Metadata, Model, now
from boxwright.crds.shape import Size

LEASE_PREFIX = "node-"
REPORT_ANNOTATION = f"{GROUP}/report"
LEASE_SECONDS = 40
RENEW_SECONDS = 10


class Budget(Model):
    cpus: int = Field(description="Virtual CPUs of all running boxes.")
    memory: int = Field(description="Bytes of memory of all running boxes.")
    disk: int = Field(description="Bytes of disk of all boxes, stopped ones too.")


class ImageReport(Model):
    repository: str = Field(description="The registry host and path.")
    manifest_digest: str = Field(description="The platform manifest.")
    state: Literal["Pulling", "Ready", "Failed"] = Field(description="How far the node is with it.")
    bytes_done: int = Field(0, description="Bytes downloaded so far.")
    bytes_total: int = Field(0, description="Bytes to download in all.")
    size: int = Field(0, description="Bytes that it takes on the node.")
    message: str = Field("", description="Why it failed.")


class TemplateReport(Model):
    manifest_digest: str = Field(description="The platform manifest of its image.")
    cpus: int = Field(description="Its virtual CPUs.")
    memory: int = Field(description="Its memory, in bytes.")
    disk: int = Field(description="Its disk, in bytes.")


class PoolReport(Model):
    image_uid: str = Field(description="The Image whose spares these are.")
    generation: int = Field(description="Of that Image, as the node last saw it.")
    digest: str = Field(description="The version of it.")
    size: Size = Field(description="The size of the spares.")
    namespace: str | None = Field(None, description="Whose boxes may take them. Unset for a preset's.")
    likeness: str = Field(description="Of the boxes that they suit.")
    ready: int = Field(0, description="How many wait for a box.")
    made: int = Field(0, description="How many there have been, so that a refill is a change to the report.")
    is_prepared: bool = Field(False, description="Whether the template is built, and the Image's app saved.")
    failure: str = Field("", description="The reason why the last attempt failed, if it did.")
    message: str = Field("", description="What keeps it from having more.")


class NodeReport(Model):
    architecture: str = Field(description="As OCI names it: amd64 or arm64.")
    vmm: str = Field(description="The virtual machine monitor and its version.")
    cpu: str = Field("", description="As in `Platform`.")
    problem: str | None = Field(None, description="Why the node can run no VM, if it cannot.")
    host: str = Field("", description="The address at which gateways reach it.")
    port: int = Field(0, description="Its port for gateways.")
    budget: Budget = Field(description="What the node offers to boxes, used or not. Its saves are taken off.")
    images: list[ImageReport] = Field(default_factory=list, description="Images that it holds or is pulling.")
    templates: list[TemplateReport] = Field(default_factory=list, description="Templates that it can clone.")
    pools: list[PoolReport] = Field(default_factory=list, description="The spares that it keeps.")

    @property
    def platform(self) -> Platform:
        return Platform(vmm=self.vmm, cpu=self.cpu)

    @cached_property
    def image_states(self) -> dict[tuple[str, str], str]:
        """By repository and manifest."""
        return {(image.repository, image.manifest_digest): image.state for image in self.images}

    @cached_property
    def template_keys(self) -> set[tuple[str, tuple[int, int, int]]]:
        return {(each.manifest_digest, (each.cpus, each.memory, each.disk)) for each in self.templates}

    def lease(self, node: str, namespace: str) -> Lease:
        """The Lease that carries this report, renewed as of now."""
        annotations = {REPORT_ANNOTATION: self.model_dump_json()}
        return Lease(
            metadata=Metadata(name=LEASE_PREFIX + node, namespace=namespace, annotations=annotations),
            spec=LeaseSpec(holder_identity=node, lease_duration_seconds=LEASE_SECONDS, renew_time=now()),
        )

    @classmethod
    def from_lease(cls, lease: Lease) -> Self | None:
        text = lease.metadata.annotations.get(REPORT_ANNOTATION)
        return cls.model_validate_json(text) if text and lease.name.startswith(LEASE_PREFIX) else None
