"""The installation's settings for how boxes are reached from outside."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from boxwright.crds.resource import Model


class TunnelSettings(Model):
    model_config = ConfigDict(extra="forbid")

    domain: str | None = Field(
        None,
        max_length=200,
        pattern=r"^[a-z0-9]+([-.]+[a-z0-9]+)*$",
        description="Each HTTP tunnel is a host in this domain, whose wildcard must lead to the gateway. "
        "Unless set, it is `localhost` for a gateway on loopback, and otherwise browsers are refused.",
    )
    host: str | None = Field(
        None, description="Where clients reach published ports. The host of `gateway.url` unless set."
    )
    first_port: int = Field(20000, ge=1, le=65535, description="The lowest port that a tunnel may be published on.")
    last_port: int = Field(29999, ge=1, le=65535, description="The highest.")
    gateway_labels: dict[str, str] = Field(
        {"app.kubernetes.io/name": "boxwright-gateway"},
        description="The labels of the gateway's pods, which a tunnel's Service selects.",
    )
    cluster_domain: str = Field("cluster.local", description="The domain of the cluster's Services.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.first_port > self.last_port:
            raise ValueError("firstPort is above lastPort")
        return self
