"""The certificate authority of Boxwright's components."""

import base64
import ssl
from contextlib import suppress
from datetime import timedelta
from typing import Self
from urllib.parse import urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from boxwright.crds.broker import CA_KEY, CA_NAME, Issued
from boxwright.crds.core import ConfigMap, Secret
from boxwright.crds.node_link import certified_name
from boxwright.crds.resource import Metadata
from boxwright.kube import Cluster, ConflictError
from boxwright.operator import MANAGER
from boxwright.pki import Signer, from_now, new_key, private_pem, tls_context

_LONG_LIFE = timedelta(days=20 * 365)
_SHORT_LIFE = timedelta(days=1)  # How long the operator may be down before gateways lose their nodes.
_NAME = "CN=Boxwright broker CA"


class Authority:
    def __init__(self, secret: Secret) -> None:
        key = serialization.load_pem_private_key(secret.data["tls.key"], password=None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._signer = Signer(_NAME, key)
        self._certificate = secret.data["tls.crt"].decode()

    @classmethod
    async def open(cls, cluster: Cluster, namespace: str) -> Self:
        """Makes the authority on the first start, and publishes its certificate."""
        metadata = Metadata(name=CA_NAME, namespace=namespace)
        while not (secret := await cluster.get(Secret, CA_NAME, namespace)):
            with suppress(ConflictError):
                await cluster.create(Secret(metadata=metadata, type="kubernetes.io/tls", data=_new_authority()))
        authority = cls(secret)
        await cluster.apply(ConfigMap(metadata=metadata, data={CA_KEY: authority._certificate}), manager=MANAGER)
        return authority

    def serving_context(self, url: str) -> ssl.SSLContext:
        key, hosts = new_key(), [urlsplit(url).hostname or ""]
        certificate = self._signer.certify("CN=Boxwright broker", key.public_key(), from_now(_LONG_LIFE), hosts)
        return tls_context(key, certificate, server=True)

    def certify(self, key: ec.EllipticCurvePublicKey, node: str | None) -> Issued:
        """For that node or, with none, for a gateway."""
        name, hosts = ("CN=Boxwright node", [certified_name(node)]) if node else ("CN=Boxwright gateway", [])
        certificate = self._signer.certify(name, key, from_now(_SHORT_LIFE), hosts)
        return Issued(certificate=certificate.decode(), authority=self._certificate)


def _new_authority() -> dict[str, bytes]:
    key = new_key()
    files = {"tls.key": private_pem(key), "tls.crt": Signer(_NAME, key).own_certificate(from_now(_LONG_LIFE))}
    return {name: base64.b64encode(content) for name, content in files.items()}
