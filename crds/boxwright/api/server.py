"""What a gateway says of itself and of its caller."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from boxwright.api.base import Output


class SizeInfo(Output):
    cpus: int
    memory_mib: int
    disk_size_gb: int


class ServerConfig(Output):
    version: str
    capabilities: dict[str, bool] = Field(description="A feature that is not named is not there.")
    defaults: SizeInfo
    sizes: dict[str, SizeInfo]
    limits: dict[str, int]


class Principal(Output):
    sub: str = Field(description="The Kubernetes user name.")
    principal_type: Literal["user", "service_account"]
    groups: list[str]
    path_prefix: str = Field(description="A ServiceAccount's namespace, and otherwise `default`.")
    scopes: list[str] = Field(description="Of `boxes:read`, `boxes:write` and `boxes:exec`, those held there.")
    expires_at: datetime | None
