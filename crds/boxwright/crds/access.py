"""The ApiKey and Ticket resources: what the cluster keeps of the gateway's bearer tokens."""

from pydantic import Field

from boxwright.crds.resource import Column, Model, ObjectName, Resource, Rule


class ApiKeySpec(Model):
    rules = (Rule("self == oldSelf", "a key cannot change; make another and delete this one"),)

    service_account_name: ObjectName = Field(description="Whose rights the key has. It must be older than the key.")
    prefix: str = Field(max_length=12, pattern="^e2b_[0-9a-f]{8}$", description="The key's first 12 characters.")
    hash: str = Field(max_length=64, pattern="^[0-9a-f]{64}$", description="SHA-256 of `NAMESPACE/ACCOUNT/KEY`.")


class ApiKey(Resource):
    """An ApiKey lets whoever holds the key use the gateway as a ServiceAccount. Deleting it revokes the key."""

    kind = "ApiKey"
    plural = "apikeys"
    selectable = (".spec.prefix",)
    columns = (Column("ServiceAccount", ".spec.serviceAccountName"), Column("Prefix", ".spec.prefix"))

    spec: ApiKeySpec = Field(description="Which key, and for whom.")


class User(Model):
    username: str = Field(description="The user's name.")
    uid: str = Field("", description="The user's id, if there is one.")
    groups: list[str] = Field(default_factory=list, description="The user's groups.")
    extra: dict[str, list[str]] = Field(default_factory=dict, description="What else the authenticator said.")


class TicketSpec(Model):
    user: User = Field(description="Whoever creates the Ticket, exactly as a SelfSubjectReview gives it.")


class Ticket(Resource):
    """A Ticket lets its creator use the gateway for 15 minutes, with the token whose SHA-256 is its name."""

    kind = "Ticket"
    plural = "tickets"
    columns = (Column("User", ".spec.user.username"),)

    spec: TicketSpec = Field(description="Whom it stands for.")
