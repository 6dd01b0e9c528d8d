"""The installation's settings for what boxes may reach, and by which way."""

import ssl
from ipaddress import ip_network
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field

from boxwright.crds.host_rules import RangeRule, parse_name_rule, parse_rule
from boxwright.crds.resource import Model


def parse_resolver(text: str) -> tuple[str, int]:
    rule = parse_rule(text)
    if not isinstance(rule, RangeRule) or rule.range.num_addresses != 1:
        raise ValueError(f"{text!r} is not a resolver: write an address such as 192.0.2.53 or [2001:db8::53]:5353")
    return str(rule.range.network_address), rule.port or 53


def _check_resolver(text: str) -> str:
    parse_resolver(text)
    return text


def _check_certificates(text: str) -> str:
    if "PRIVATE KEY-----" in text:
        raise ValueError("holds a private key, which every box would get")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, TypeError):
        raise ValueError("is not a certificate in PEM form") from None
    return text


def _check_proxy(text: str) -> str:
    url = urlsplit(text)
    if url.scheme != "http" or not url.hostname or not url.port or url.path.strip("/"):
        raise ValueError("write a URL with a port, such as http://proxy.example.com:3128")
    return text


RangeText = Annotated[str, AfterValidator(lambda text: str(ip_network(text)))]


class NetworkLimits(Model):
    model_config = ConfigDict(extra="forbid")

    connections: int = Field(1024, ge=1, description="TCP connections and UDP flows that a box may have at once.")
    connections_per_second: int = Field(
        2000, ge=10, description="How many a box may open each second. One that carries a secret counts as ten."
    )
    lookups_per_second: int = Field(500, ge=1, description="DNS queries that a box may make each second.")


class NetworkSettings(Model):
    model_config = ConfigDict(extra="forbid")

    open_ranges: list[RangeText] = Field(
        default_factory=list, description="Ranges that boxes may reach although they are private, such as a mirror's."
    )
    closed_ranges: list[RangeText] = Field(
        default_factory=list,
        description="Further ranges that no box reaches. List the cluster's nodes, pods and services if they have "
        "public addresses. Of an open and a closed range, the narrower decides.",
    )
    closed_domains: list[Annotated[str, AfterValidator(lambda text: parse_name_rule(text).name)]] = Field(
        ["cluster.local"], description="Domains in which no box may look up a name."
    )
    resolvers: list[Annotated[str, AfterValidator(_check_resolver)]] = Field(
        default_factory=list, description="DNS servers, each an address with an optional port. The node's unless set."
    )
    trusted_cas: list[Annotated[str, AfterValidator(_check_certificates)]] = Field(
        default_factory=list, description="CA certificates in PEM, which boxes and the relay trust besides their own."
    )
    proxy: Annotated[str, AfterValidator(_check_proxy)] | None = Field(
        None, repr=False, description="An HTTP proxy for TCP to public addresses: `http://[user:password@]host:port`."
    )
    limits: NetworkLimits = Field(default_factory=NetworkLimits, description="What each box may use.")
    workers: int = Field(2, ge=1, le=64, description="Relay processes on each node. A box uses one of them.")
