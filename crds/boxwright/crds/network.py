"""The parts of a Box's spec that say what it may reach, and with which secrets."""

import re
from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.host_rules import HostRuleText, NameRuleText
from boxwright.crds.resource import Model
from boxwright.crds.schema import KeyedBy, Rule
from boxwright.crds.workload import KeyRef

LONGEST_SECRET = 8192  # Few servers take a longer header.
SECRET_FORM = re.compile(rb"[ -~]{1,%d}" % LONGEST_SECRET)
SECRET_FORM_HINT = f"an HTTP header, which takes one line of 1 to {LONGEST_SECRET} printable ASCII characters"


class EgressSpec(Model):
    rules = (
        Rule(
            "self.mode == 'AllowList' || !has(self.allow) || size(self.allow) == 0",
            "has an effect only with mode: AllowList",
            ".allow",
        ),
    )

    mode: Literal["Public", "AllowList", "None"] = Field(
        "Public",
        description="`Public` is the internet, `AllowList` only what `allow` names, and `None` nothing. "
        "No mode reaches the node, the cluster or a private range.",
    )
    allow: list[HostRuleText] = Field(
        default_factory=list,
        max_length=256,
        description="Names, wildcards, addresses and ranges, each with an optional port: `api.example.com`, "
        "`*.example.org:443`, `192.0.2.0/24`, `[2001:db8::/32]:53`.",
    )


class IngressSpec(Model):
    mode: Literal["Enabled", "Disabled"] = Field("Enabled", description="`Disabled` refuses tunnels and SSH.")


class NetworkSpec(Model):
    egress: EgressSpec = Field(default_factory=EgressSpec, description="What code in the box may reach.")
    ingress: IngressSpec = Field(default_factory=IngressSpec, description="Whether the box may be reached.")


class BoxSecret(Model):
    env: str = Field(max_length=256, pattern=r"^[^=\x00-\x20]+$", description="The variable with the placeholder.")
    secret_key_ref: KeyRef = Field(
        description="A key of a Secret, whose annotation `boxwright.dev/hosts` must name each of `hosts`."
    )
    hosts: list[NameRuleText] = Field(
        min_length=1,
        max_length=16,
        description="The names or wildcards, each with an optional port, that get the value in HTTPS request headers.",
    )


BoxSecrets = Annotated[list[BoxSecret], KeyedBy("env"), Field(max_length=32)]


class ResolvedSecret(Model):
    env: str = Field(description="The variable with the placeholder.")
    value: str = Field(repr=False, description="What the placeholder stands for.")
    hosts: list[str] = Field(description="Where the value may go.")


class ResolvedSecrets(Model):
    """The broker's answer about a box's `spec.secrets`."""

    secrets: list[ResolvedSecret] = Field(description="Those that exist: an optional one may be missing.")
    authority_seed: str = Field(
        repr=False, description="What the key of the namespace's intercepting CA is made from, in hexadecimal."
    )
