"""What the operator's broker and its callers agree on.

A node sends `GET` to `path_to(obj, part)` with the object's `uid` and `resourceVersion` in the query, and its token as
a bearer. It gets `BoxInputs` or an `ImageSource`, or the status `REFUSED` with a `Refusal`.

A node or a gateway sends `POST` to `CERTIFICATE_ROUTE` with a public key in PEM, and gets `Issued`.
"""

from http import HTTPStatus
from typing import Literal

from pydantic import Field

from boxwright.crds.resource import GROUP, Model, Resource

AUDIENCE = "boxwright"
NODE_ACCOUNT = "boxwright-node"
GATEWAY_ACCOUNT = "boxwright-gateway"

CA_NAME = "boxwright-broker-ca"  # in the system namespace: the Secret with the key, and the ConfigMap without
CA_KEY = "ca.crt"

IN_GUEST_ANNOTATION = f"{GROUP}/in-guest"

ROUTE = "/v1/namespaces/{namespace}/{plural}/{name}/{part}"
CERTIFICATE_ROUTE = "/v1/certificate"
REFUSED = HTTPStatus.UNPROCESSABLE_ENTITY

Part = Literal["base", "bucket-keys", "destination", "inputs", "saves", "secrets", "source"]


class Issued(Model):
    certificate: str = Field(description="In PEM. A node's is good only for a server, a gateway's only for a client.")
    authority: str = Field(description="The certificate of the CA, in PEM.")


class Refusal(Model):
    reason: str = Field(description="The reason for a condition.")
    message: str = Field(description="What the user must fix. It holds no secret value.")


class Refused(Exception):  # noqa: N818
    """The broker understood, and the user has something to fix."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


def path_to(obj: Resource, part: Part) -> str:
    return ROUTE.format(namespace=obj.namespace, plural=obj.plural, name=obj.name, part=part)
