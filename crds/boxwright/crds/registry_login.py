"""The RegistryLogin resource."""

from typing import Annotated

from pydantic import Field

from boxwright.crds.image_source import Transport
from boxwright.crds.resource import GROUP, Column, Model, NameRef, Resource, Rule, Status

LOGIN_FINALIZER = f"{GROUP}/boxes"

# As in an image reference, only a dot or a port tells a host from the first part of a path.
_HOST = "^(localhost|[a-zA-Z0-9-]+([.][a-zA-Z0-9-]+)+|([a-zA-Z0-9.-]+|[[][0-9a-fA-F:]+[]]):[0-9]{1,5})$"
_PREFIX = "^(/?[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*/?)?$"

Host = Annotated[
    str,
    Field(max_length=255),
    Rule(
        f"self.matches('{_HOST}')",
        "write a host such as registry.example.com or registry:5000, with no scheme or path",
    ),
]
RepositoryPrefix = Annotated[
    str,
    Field(max_length=200),
    Rule(f"self.matches('{_PREFIX}')", "write a lower-case path such as team or team/app, with no tag or wildcard"),
]
Certificates = Annotated[
    str,
    Field(max_length=65536),
    Rule(
        "self.contains('-----BEGIN CERTIFICATE-----') && !self.contains('PRIVATE KEY-----')",
        "paste the CA's certificate in PEM form, not in base64 and without its key",
    ),
]


class RegistryLoginSpec(Model):
    rules = (Rule("!has(self.ca) || self.transport == 'https'", "a CA has no effect with transport: http", ".ca"),)

    host: Host = Field(description="The registry, with its port if images name one.")
    repository_prefix: RepositoryPrefix = Field(
        "", description="Limits the login to this path and those below it. Of several logins, the longest match wins."
    )
    secret_ref: NameRef | None = Field(
        None, description="A basic-auth or dockerconfigjson Secret that names this host. Unless set, no password."
    )
    transport: Transport = Field("https", description="`http` sends everything, the password too, unprotected.")
    ca: Certificates | None = Field(None, description="Certificates to trust besides the system's, in PEM.")
    search: bool = Field(
        False, description="Whether images that name no registry are looked for here, in place of Docker Hub."
    )
    push: bool = Field(False, description="Whether the namespace's builds may push with it.")


class RegistryLoginStatus(Status):
    secret_version: str | None = Field(None, description="The resourceVersion of the Secret that was last tried.")


class RegistryLogin(Resource):
    """A RegistryLogin says how the boxes and Images of its namespace reach a container registry."""

    kind = "RegistryLogin"
    plural = "registrylogins"
    columns = (
        Column("Host", ".spec.host"),
        Column("Prefix", ".spec.repositoryPrefix"),
        Column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    )

    spec: RegistryLoginSpec = Field(description="The registry, and how to log in to it.")
    status: RegistryLoginStatus = Field(
        default_factory=RegistryLoginStatus, description="Whether the registry answers and accepts the login."
    )
