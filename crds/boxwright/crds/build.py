"""The part of an Image's spec that says how to build it, and the part of its status that says how that went."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.box_spec import ImageReference, Toleration
from boxwright.crds.network import EgressSpec
from boxwright.crds.resource import Duration, KeyedBy, Model, Quantity, Rule
from boxwright.crds.shape import Resources, Size
from boxwright.crds.workload import File

BUILDER_PRESET = "builder"
BUILD_FAILED = "BuildFailed"
CONTEXT_MISSING = "BuildContextMissing"
LONGEST_DOCKERFILE = 256 << 10

UPLOAD_ID = "^[0-9a-f]{32,64}$"
ContextPath = Annotated[
    str,
    Field(max_length=512, pattern=r"^[^\x00-\x1f]*$"),
    Rule("!self.matches('(^|/)[.][.](/|$)')", "write a path within the context, such as src/main.py, with no .. in it"),
]


class ContextFile(File):
    path: Annotated[ContextPath, Rule("self != '' && !self.endsWith('/')", "must name a file, not a folder")] = Field(
        description="Where the file goes in the context. Missing folders are made."
    )


class Upload(Model):
    id: str = Field(max_length=64, pattern=UPLOAD_ID, description="What a client uploaded a tar archive as.")
    path: ContextPath = Field("", description="The folder of the context that it is unpacked in. The top unless set.")


class Build(Model):
    rules = (
        Rule(
            "!has(self.args) || self.args.all(name, name.matches('^[^=[:space:]]+$'))",
            "a name cannot be empty, or have = or a space in it",
            ".args",
        ),
    )

    dockerfile: str = Field(
        min_length=1,
        max_length=LONGEST_DOCKERFILE,
        description="The Dockerfile's text. A bare name after FROM is an Image or a preset, if there is one.",
    )
    files: Annotated[list[ContextFile], KeyedBy("path")] = Field(
        default_factory=list, max_length=256, description="Files of the context."
    )
    uploads: list[Upload] = Field(
        default_factory=list, max_length=256, description="More of the context, which the SDK or CLI has uploaded."
    )
    args: dict[str, Annotated[str, Field(max_length=8192, pattern=r"^[^\x00]*$")]] = Field(
        default_factory=dict, max_length=128, description="Values for the Dockerfile's ARGs. They are not secret."
    )
    target: str | None = Field(None, max_length=128, description="The stage to build, if not the last.")
    no_cache: bool = Field(False, description="Run every step anew, and again for each new `refreshToken`.")
    push: ImageReference | None = Field(
        None, description="A repository and tag to push the result to. It needs a RegistryLogin with `push: true`."
    )
    ttl: Duration | None = Field(
        None, description="Delete the Image so long after it was last built or asked for, once no box uses it."
    )
    timeout: Duration = Field("1h", validate_default=True, description="How long a build may take.")
    size: Size = Field("medium", description="The size of the builder, which is a box.")
    resources: Resources = Field(default_factory=Resources, description="Overrides parts of that size.")
    cache_size: Quantity = Field(
        "10Gi", validate_default=True, description="The disk Volume that keeps layers between builds. 0 is none."
    )
    egress: EgressSpec = Field(default_factory=EgressSpec, description="What the build's steps may reach.")
    node_selector: dict[str, Annotated[str, Field(max_length=63)]] = Field(
        default_factory=dict, max_length=64, description="Labels that a node must have to be given the builder."
    )
    tolerations: list[Toleration] = Field(
        default_factory=list, max_length=64, description="Taints that do not keep the builder off a node."
    )


class BuildStatus(Model):
    id: str = Field(description="The plan that this build carries out.")
    phase: Literal["Building", "Succeeded", "Failed"] = Field(description="How far it is.")
    step: str = Field("", description="The step that it is at, or at which it failed.")
    reason: str = Field("", description="Why it failed, in one word.")
    message: str = Field("", description="Why it failed, or what it waits for.")
    box: str = Field(description="The builder.")
    node_name: str | None = Field(None, description="The builder's node.")
    started_at: datetime = Field(description="When it began.")
    finished_at: datetime | None = Field(None, description="When it ended.")
    driver: str = Field(description="The gateway that drives it.")
    held_until: datetime = Field(description="When another gateway may take it over.")
    log: list[str] = Field(default_factory=list, description="Once it has ended, the last lines of its output.")
    log_lines: int = Field(0, description="How many lines there were in all.")
    reference: str | None = Field(None, description="The result of the last build that succeeded.")

    @property
    def is_running(self) -> bool:
        return self.phase == "Building"
