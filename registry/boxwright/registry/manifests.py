"""The parts of OCI and Docker manifests that matter here. Their bytes come from strangers, so all is validated."""

import hashlib
import platform
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.references import DIGEST

HOST_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
OCI_CONFIG = "application/vnd.oci.image.config.v1+json"
DOCKER_CONFIG = "application/vnd.docker.container.image.v1+json"
TAG_ANNOTATION = "org.opencontainers.image.ref.name"


class Document(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True)


class Platform(Document):
    os: Annotated[str, Field(pattern=r"^[\w.-]{0,32}$")] = ""
    architecture: Annotated[str, Field(pattern=r"^[\w.-]{0,32}$")] = ""
    variant: str | None = None


class Descriptor(Document):
    media_type: str = ""
    digest: Annotated[str, Field(pattern=f"^{DIGEST.pattern}$")]
    size: Annotated[int, Field(ge=0)]
    platform: Platform | None = None
    annotations: dict[str, str] | None = None
    urls: list[str] | None = None


class Manifest(Document):
    """An index, which has `manifests`, or one platform's image, which has `config` and `layers`."""

    schema_version: int = 2
    manifests: list[Descriptor] | None = None
    config: Descriptor | None = None
    layers: list[Descriptor] | None = None

    def image_parts(self) -> tuple[Descriptor, list[Descriptor]]:
        """The config and the layers, if this is an image that can run."""
        if self.schema_version != 2:
            raise RegistryError(Reason.INVALID_IMAGE, "the image is in Docker's retired schema 1; push it again")
        if self.config is None or self.config.media_type not in (OCI_CONFIG, DOCKER_CONFIG):
            raise RegistryError(Reason.INVALID_IMAGE, "this is some other artifact than a container image")
        layers = self.layers or []
        if any(blob.urls for blob in (self.config, *layers)):
            raise RegistryError(Reason.INVALID_IMAGE, "the image has layers that are kept outside its registry")
        return self.config, layers


AnyDocument = TypeVar("AnyDocument", bound=BaseModel)


def parse_document(kind: type[AnyDocument], content: bytes) -> AnyDocument:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100] or "JSON"
        raise RegistryError(Reason.INVALID_IMAGE, f"the image is malformed at {place}: {first['msg']}") from None


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def verified(content: bytes, version: str) -> bytes:
    """Return what was read under a tag or digest, having checked it in the second case."""
    if DIGEST.fullmatch(version) and digest_of(content) != version:
        raise RegistryError(Reason.INVALID_IMAGE, f"what was served as {version} has another digest")
    return content


def blob_path(layout: Path, digest: str) -> Path:
    return layout / "blobs" / digest.replace(":", "/")


def read_from_layout(layout: Path, version: str) -> bytes:
    """The blob that a tag or digest names in an OCI layout folder."""
    try:
        digest = version
        if not DIGEST.fullmatch(version):
            entries = parse_document(Manifest, (layout / "index.json").read_bytes()).manifests or []
            digest = {(entry.annotations or {}).get(TAG_ANNOTATION): entry.digest for entry in entries}[version]
        return verified(blob_path(layout, digest).read_bytes(), digest)
    except (FileNotFoundError, KeyError):
        raise RegistryError(Reason.NOT_FOUND, f"the layout folder {layout} has no image {version}") from None
