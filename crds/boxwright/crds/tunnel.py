"""The Tunnel resource."""

from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.box import Box
from boxwright.crds.resource import Column, Model, NameRef, Resource, Rule, Status, immutable

LINK_SECRET, LINK_SECRET_KEY = "boxwright-tunnel-links", "key"  # In the system namespace. It signs every link.

Port = Annotated[int, Field(ge=1, le=65535)]
Protocol = Literal["HTTP", "TCP", "UDP"]
Visibility = Literal["Private", "Public"]

# Besides loopback, these are the addresses that every box has.
_ADDRESS = r"^(127([.](25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])){3}|::1|192[.]0[.]0[.]2|fd62:6f78::2)$"
Address = Annotated[
    str,
    Field(max_length=39),
    Rule(
        f"self.matches('{_ADDRESS}')",
        "a tunnel leads only into the box: write 127.0.0.1, ::1, or its own address 192.0.0.2 or fd62:6f78::2",
    ),
]


class BoxRef(NameRef):
    uid: str | None = Field(None, max_length=36, description="Only this very box, and no later one of its name.")


class TunnelService(Model):
    name: str = Field(max_length=63, pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$", description="The Service's name.")
    port: Port | None = Field(None, description="The Service's port. The same as in the box unless set.")


class TunnelSpec(Model):
    rules = (
        immutable("boxRef", "cannot change: make another Tunnel"),
        Rule(
            "!has(self.publishedPort) || self.visibility == 'Public' && self.protocol != 'HTTP'",
            "a published port asks for no credentials, so it needs visibility: Public, and protocol: TCP or UDP",
            ".publishedPort",
        ),
        Rule(
            "!has(self.service) || self.visibility == 'Public'",
            "a Service asks for no credentials, so it needs visibility: Public",
            ".service",
        ),
    )

    box_ref: BoxRef = Field(description="A box in the same namespace.")
    port: Port = Field(description="The port in the box.")
    address: Address | None = Field(
        None, description="A loopback address of the box, or its own. Unless set, wherever the port is open."
    )
    protocol: Protocol = Field("HTTP", description="`HTTP` includes WebSocket.")
    visibility: Visibility = Field(
        "Private", description="`Private` takes a link or `boxes/exec`. `Public` admits all who reach the gateway."
    )
    published_port: Port | None = Field(
        None, description="The gateway's port for a Public TCP or UDP tunnel. Allocated unless set."
    )
    service: TunnelService | None = Field(None, description="A Service in this namespace that leads to the port.")

    @property
    def transport(self) -> Literal["TCP", "UDP"]:
        return "UDP" if self.protocol == "UDP" else "TCP"

    @property
    def is_published(self) -> bool:
        """Whether it has a port of the gateway to itself."""
        return self.visibility == "Public" and (self.protocol != "HTTP" or self.service is not None)


class BindFailure(Model):
    port: int = Field(description="The published port.")
    message: str = Field(description="What the gateway's system said.")


class TunnelStatus(Status):
    url: str | None = Field(None, description="Where to reach the port.")
    published_port: int | None = Field(None, description="The gateway's port that this tunnel holds.")
    bind_failure: BindFailure | None = Field(None, description="Set while a gateway cannot listen on that port.")


class Tunnel(Resource):
    """A Tunnel makes one port of a box reachable through the gateway."""

    kind = "Tunnel"
    plural = "tunnels"
    columns = (
        Column("Box", ".spec.boxRef.name"),
        Column("Port", ".spec.port", "integer"),
        Column("Protocol", ".spec.protocol"),
        Column("Visibility", ".spec.visibility"),
        Column("URL", ".status.url"),
        Column("Reason", '.status.conditions[?(@.type=="Ready")].reason', wide=True),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    )
    selectable = (".spec.boxRef.name",)

    spec: TunnelSpec = Field(description="The port, and who may reach it.")
    status: TunnelStatus = Field(default_factory=TunnelStatus, description="Where it is reached, or why it is not.")

    @property
    def id(self) -> str:
        """Its name in URLs, which no later tunnel gets."""
        return self.uid.replace("-", "")

    def leads_to(self, box: Box) -> bool:
        reference = self.spec.box_ref
        return (box.namespace, box.name) == (self.namespace, reference.name) and reference.uid in (None, box.uid)
