"""The part of a Box's spec that says who may log in over SSH, and what the broker tells a gateway about host keys."""

from typing import Annotated

from pydantic import Field

from boxwright.crds.resource import GROUP, Model, NameRef
from boxwright.crds.schema import KeyedBy, Rule
from boxwright.crds.workload import User

HOST_KEY_ANNOTATION = f"{GROUP}/ssh-host-key"
HOST_KEY_FIELD = "ssh-privatekey"  # As in any Secret of this type.
HOST_KEY_TYPE = "kubernetes.io/ssh-auth"
INSTALLATION_HOST_KEY = "boxwright-ssh-host-key"  # The Secret, in the system namespace.

# A gateway gets a `HostKey` from each.
INSTALLATION_KEY_ROUTE = "/v1/ssh-host-key"
BOX_KEY_ROUTE = "/v1/namespaces/{namespace}/boxes/{name}/ssh-host-key"

PublicKey = Annotated[
    str,
    Field(max_length=3000),
    Rule(
        r"self.matches('^\\s*(ssh|ecdsa|sk)-\\S+\\s+AAAA.*\\s*$')",
        "write one public key as in a .pub file, such as ssh-ed25519 AAAA... comment, with no options before it",
    ),
]


class SshAuthority(Model):
    public_key: PublicKey = Field(description="The key that signs users' certificates.")
    principal: str = Field(
        min_length=1, max_length=256, description="The principal that a certificate must name, exactly."
    )


class SshAccount(Model):
    rules = (
        Rule("has(self.ca) || has(self.authorizedKeys) && size(self.authorizedKeys) > 0", "set authorizedKeys or ca"),
    )

    login: str = Field(
        max_length=32, pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*$", description="The name that the SSH client gives."
    )
    user: User | None = Field(None, description="Whom its sessions run as, if not the box's user.")
    authorized_keys: list[PublicKey] = Field(
        default_factory=list, max_length=16, description="Public keys, each as in a `.pub` file."
    )
    ca: SshAuthority | None = Field(None, description="Also admits whoever has a certificate from this authority.")


class SshSpec(Model):
    enabled: bool = Field(True, description="`false` refuses all SSH, and keeps the accounts.")
    accounts: Annotated[list[SshAccount], KeyedBy("login")] = Field(
        default_factory=list, max_length=16, description="Logins for people who need no right in Kubernetes."
    )
    host_key_secret_ref: NameRef | None = Field(
        None,
        description=f"A Secret with the box's own host key in `{HOST_KEY_FIELD}`, "
        f'annotated `{HOST_KEY_ANNOTATION}: "true"`.',
    )

    def account(self, login: str) -> SshAccount | None:
        return next((account for account in self.accounts if account.login == login), None)


class HostKey(Model):
    private_key: str = Field(repr=False, description="As in a key file.")
