"""Where an image can be read from, as the broker tells a node. It holds passwords, so it is never stored or logged."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from boxwright.crds.bucket_settings import BucketGrant
from boxwright.crds.resource import Model

Transport = Literal["https", "http"]


class Endpoint(Model):
    host: str = Field(description="A registry or mirror, with its port.")
    path: str = Field(description="The repository on that host.")
    transport: Transport = Field("https", description="`http` also allows HTTPS with any certificate.")
    ca: str | None = Field(None, repr=False, description="Certificates to trust besides the system's, in PEM.")
    username: str | None = Field(None, repr=False, description="Unset for anonymous access.")
    password: str | None = Field(None, repr=False, description="The user's password or token.")

    @property
    def repository(self) -> str:
        return f"{self.host}/{self.path}"


class ImageSource(Model):
    endpoints: list[Endpoint] = Field(default_factory=list, description="The mirrors, then the registry itself.")
    layout: Path | None = Field(None, description="A local OCI layout folder, in place of any registry.")
    bucket: BucketGrant | None = Field(None, description="The way into the bucket, in place of any registry.")


class ImageDestination(Model):
    """Where a built image goes. With neither, it stays on its node."""

    endpoint: Endpoint | None = None
    tag: str = ""
    bucket: BucketGrant | None = None
