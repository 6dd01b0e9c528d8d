"""What the node agent and a worker say to each other. The agent asks, and the worker answers each request in turn."""

import socket
from typing import Literal

from pydantic import Field

from boxwright.crds.network import EgressSpec, ResolvedSecrets
from boxwright.crds.network_settings import NetworkSettings
from boxwright.crds.resource import Model

SOCKET_TYPE = socket.SOCK_SEQPACKET
LONGEST_MESSAGE = 1 << 20
MOST_REFUSALS = 8  # Kinds that one box's report tells apart.

Protocol = Literal["tcp", "udp", "dns", "https"]
Reason = Literal[
    "NetworkDisabled",
    "NotAllowed",
    "ClosedAddress",
    "ClosedDomain",
    "NotProxied",
    "TooManyConnections",
    "RateLimited",
    "HostMismatch",
    "UntrustedOrigin",
]


class Configure(Model):
    kind: Literal["configure"] = "configure"
    settings: NetworkSettings
    resolver: str  # The address at which guests expect the relay's own.


class Apply(Model):
    """For a network namespace that the worker does not serve yet, it comes with the descriptors of `Attachment`."""

    kind: Literal["apply"] = "apply"
    uid: str
    namespace: int
    egress: EgressSpec
    secrets: ResolvedSecrets | None


class Remove(Model):
    kind: Literal["remove"] = "remove"
    uid: str


class Collect(Model):
    kind: Literal["collect"] = "collect"


class Request(Model):
    body: Configure | Apply | Remove | Collect = Field(discriminator="kind")


class Refusal(Model):
    reason: Reason
    protocol: Protocol
    target: str = Field(pattern=r"^[!-~]{0,300}$")  # Chosen by the guest. Empty for the sum of what did not fit.
    count: int = Field(ge=1)


class Reply(Model):
    namespaces: dict[str, int] = Field(default_factory=dict)  # To Configure: the boxes that the worker serves.
    refusals: dict[str, list[Refusal]] = Field(default_factory=dict)  # To Collect: by box, since the last time.
    problem: str | None = None
