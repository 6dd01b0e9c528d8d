"""Bodies and queries about a box's ports and tunnels.

`connectPort` is a WebSocket. Each binary message is some bytes of a TCP stream or one UDP datagram, and an empty one
ends its direction. A text message is an `ErrorResponse`, and the last.
"""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from boxwright.api import limits
from boxwright.api.base import Input, Output
from boxwright.crds.tunnel import Port, Protocol, Visibility

LinkSeconds = Annotated[float, Field(gt=0, le=limits.LINK_SECONDS, description="How long the link works.")]
DEFAULT_LINK_SECONDS = 3600


class LivePort(Output):
    port: int
    protocol: Literal["TCP", "UDP"]
    address: str


class LivePorts(Output):
    ports: list[LivePort]


class ConnectPort(Input):
    port: Port
    protocol: Literal["TCP", "UDP"] = "TCP"
    address: str | None = Field(None, max_length=39, description="A loopback address of the box, or its own.")


class CreateLink(Input):
    link_seconds: LinkSeconds = DEFAULT_LINK_SECONDS


class CreateTunnel(CreateLink):
    port: Port
    protocol: Protocol = "HTTP"
    visibility: Visibility = "Private"
    address: str | None = None
    published_port: Port | None = None


class TunnelInfo(Output):
    name: str
    box: str
    port: int
    protocol: Protocol
    visibility: Visibility
    published_port: int | None
    url: str | None = Field(description="Where to reach it. When `expires_at` is set, this is a signed link.")
    expires_at: datetime | None = None
    origin: str | None = Field(description="An HTTP tunnel's own scheme, host and port.")
    ready: bool
    message: str


class TunnelList(Output):
    tunnels: list[TunnelInfo]
