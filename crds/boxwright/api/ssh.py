"""Bodies of the routes about SSH. Their names are BoxLite's."""

from pydantic import Field

from boxwright.api.base import Input, Output

OWN_USER_LOGIN = "_box"  # With `boxes/exec`, this login is the box's own user. No account can have the name.


class SshCa(Input):
    public_key: str = Field(description="The key that signs users' certificates.")
    principal: str = Field(description="The principal that a certificate must name.")


class SshAccount(Input):
    login: str
    user: str | None = Field(None, description="Whom its sessions run as, if not the box's user.")
    authorized_keys: list[str] = Field(
        default_factory=list, description="Each is the text of a `.pub` file, or of a file of several keys."
    )
    ca: SshCa | None = None


class SshConfig(Input):
    accounts: list[SshAccount] = Field(default_factory=list, max_length=16)
    host_private_key: str | None = Field(
        None, max_length=16384, repr=False, description="The box's own host key. It goes into a Secret of the box's."
    )
    host_key_secret: str | None = Field(None, description="Or the name of a Secret that holds one and has opted in.")
    listen_address: str | None = Field(None, description="Has no effect, since nothing listens in the box.")


class SshLogin(Output):
    login: str
    user: str | None
    username: str = Field(description="The name to give at `listen_address`.")
    key_fingerprints: list[str]
    ca_fingerprint: str | None
    principal: str | None


class SshStatus(Output):
    enabled: bool = Field(description="False if SSH or the box's ingress is disabled.")
    generation: int = Field(description="The Box's `metadata.generation`, or 0 if SSH has never been configured.")
    listen_address: str = Field(description="The gateway's SSH port, as HOST:PORT. Empty if it has none.")
    host_public_key: str = Field(description="What the box shows through the API. Empty if its own key is unusable.")
    host_key_fingerprint: str
    gateway_public_key: str = Field(description="What `listen_address` shows, for every box.")
    host_alias: str = Field(description="A name for this box alone in a `known_hosts` file.")
    accounts: list[SshLogin]
    problems: list[str] = Field(description="What is wrong with keys in the spec.")
