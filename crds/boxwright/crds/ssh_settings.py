"""The installation's settings for SSH."""

from pydantic import ConfigDict, Field

from boxwright.crds.resource import Model


class SshSettings(Model):
    model_config = ConfigDict(extra="forbid")

    port: int = Field(2222, ge=0, le=65535, description="The gateway's SSH port. With 0, SSH goes only by its API.")
    address: str | None = Field(
        None,
        pattern=r"^[^/\s]+:\d+$",
        description="Where clients reach that port, as HOST:PORT, if not at the host of `gateway.url`.",
    )
