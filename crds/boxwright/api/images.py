"""Bodies and queries about images and registry logins."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from boxwright.api.base import Input, Output, Wait
from boxwright.crds.image_source import Transport
from boxwright.crds.resource import ObjectName
from boxwright.crds.warmth import Start, Warm


class ImageChanges(Input):
    """As in an Image's spec. A field that is given replaces the old value, and an empty one removes it."""

    start: dict[str, Any] | None = Field(None, description="An app that is already running when a box starts.")
    warm: list[dict[str, Any]] | None = Field(None, description="Spare VMs to keep: a `size` and a `count` each.")


class PullImage(ImageChanges):
    reference: str
    name: ObjectName | None = Field(None, description="Of the Image. Made from the reference unless given.")


class LoadImage(Wait):
    name: ObjectName = Field(description="Of the Image. An earlier load of that name is replaced.")


class BuildImage(ImageChanges):
    name: ObjectName = Field(description="Of the Image. An earlier one of that name serves until the build succeeds.")
    build: dict[str, Any] = Field(description="As in an Image's spec. It replaces the earlier one whole.")


class ReadBuildLog(Input):
    build: str = Field("", description="The build that `offset` is about. Any other is read from its start.")
    offset: int = Field(0, ge=0, description="How many lines to leave out.")


class BuildLines(Output):
    build: str = Field(description="The build's id. If the Image is changed meanwhile, another one follows.")
    offset: int = Field(description="How many lines came before these. It jumps over those that are no longer kept.")
    lines: list[str]


class BuildInfo(Output):
    id: str
    phase: Literal["Building", "Succeeded", "Failed"]
    step: str = Field(description="The step that it is at, or at which it failed.")
    log_lines: int = Field(description="Once it has ended, how many lines it printed.")
    place: Literal["node", "bucket", "registry"] | None = Field(description="Where the last good image is.")
    uploads: list[str] = Field(description="The ids of contexts that need not be uploaded again.")


class ImageInfo(Output):
    name: str = Field(description="Of the Image, for a box's `imageRef`.")
    reference: str
    repository: str
    tag: str
    id: str = Field(description="The digest, or nothing while there is none.")
    cached_at: datetime
    size_bytes: int | None
    curated: bool = Field(description="Whether it is a preset.")
    ready: bool
    message: str = Field(description="Why it is not ready.")
    percent: int | None = Field(description="How far a pull is.")
    used_by: list[str]
    used_by_count: int
    spares: int = Field(description="How many are ready.")
    warm: list[Warm]


class ImageVersion(Output):
    digest: str
    source_ref: str
    recorded_at: datetime
    aliases: list[str]


class ImageDetail(ImageInfo):
    aliases: list[str]
    versions: list[ImageVersion] = Field(description="Newest first.")
    start: Start | None
    build: BuildInfo | None = Field(None, description="Its latest build, if it has had one.")


class ImageList(Output):
    images: list[ImageInfo]
    next_page_token: str | None = None


class ImageUsage(Output):
    count: int
    limit: int
    known_bytes: int


class CreateAlias(Input):
    alias: ObjectName = Field(description="The name of a new Image, which stays at this digest.")
    digest: str | None = Field(None, description="One of the image's versions. The newest unless given.")


class CreateRegistry(Input):
    registry_host: str
    repository_prefix: str = ""
    username: str | None = Field(None, min_length=1, max_length=255)
    password: str | None = Field(None, min_length=1, max_length=8192, repr=False)
    transport: Transport = "https"
    ca: str | None = None
    search: bool = False
    push: bool = False


class RegistryInfo(Output):
    id: str = Field(description="The RegistryLogin's name.")
    registry_host: str
    repository_prefix: str
    username: str = Field(description="Known only for a login that was made through this API.")
    created_at: datetime
    ready: bool
    message: str = Field(description="Why it is not ready.")


class RegistryList(Output):
    registries: list[RegistryInfo]
