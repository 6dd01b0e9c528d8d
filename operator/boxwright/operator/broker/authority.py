"""The certificate authority of Boxwright's components."""

import base64
import ipaddress
import ssl
from contextlib import suppress
from datetime import timedelta
from typing import Self
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from boxwright.crds.broker import CA_KEY, CA_NAME, Issued
from boxwright.crds.core import ConfigMap, Secret
from boxwright.crds.node_link import certified_name
from boxwright.crds.resource import Metadata, now
from boxwright.kube import Cluster, ConflictError
from boxwright.kube.tls import new_key, private_pem, tls_context
from boxwright.operator import MANAGER

_LONG_LIFE = timedelta(days=20 * 365)
_SHORT_LIFE = timedelta(days=1)  # How long the operator may be down before gateways lose their nodes.
_CLOCK_SKEW = timedelta(days=1)
_AUTHORITY = "Boxwright broker CA"
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


class Authority:
    def __init__(self, secret: Secret) -> None:
        key = serialization.load_pem_private_key(secret.data["tls.key"], password=None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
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
        key = new_key()
        certificate = self._sign(_draft("Boxwright broker", key.public_key(), _LONG_LIFE), urlsplit(url).hostname or "")
        return tls_context(key, certificate, server=True)

    def certify(self, key: ec.EllipticCurvePublicKey, node: str | None) -> Issued:
        """For that node or, with none, for a gateway."""
        draft = _draft("Boxwright node" if node else "Boxwright gateway", key, _SHORT_LIFE)
        certificate = self._sign(draft, certified_name(node) if node else None)
        return Issued(certificate=certificate.decode(), authority=self._certificate)

    def _sign(self, draft: x509.CertificateBuilder, host: str | None) -> bytes:
        """For the server of that host or, with none, for a client. Neither can pass for the other."""
        if host is not None:
            draft = draft.add_extension(x509.SubjectAlternativeName([_general_name(host)]), critical=False)
        purpose = ExtendedKeyUsageOID.CLIENT_AUTH if host is None else ExtendedKeyUsageOID.SERVER_AUTH
        return (
            draft.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )


def _new_authority() -> dict[str, bytes]:
    key = new_key()
    certificate = (
        _draft(_AUTHORITY, key.public_key(), _LONG_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .sign(key, hashes.SHA256())
    )
    files = {"tls.key": private_pem(key), "tls.crt": certificate.public_bytes(serialization.Encoding.PEM)}
    return {name: base64.b64encode(content) for name, content in files.items()}


def _draft(subject: str, key: ec.EllipticCurvePublicKey, lifetime: timedelta) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _AUTHORITY)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key,
        serial_number=x509.random_serial_number(),
        not_valid_before=now().replace(tzinfo=None) - _CLOCK_SKEW,
        not_valid_after=now().replace(tzinfo=None) + lifetime,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
