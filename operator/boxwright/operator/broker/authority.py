"""The broker's own certificate authority, and the certificate that it serves with."""

import base64
import ipaddress
import os
import ssl
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from boxwright.crds.broker import CA_KEY, CA_NAME
from boxwright.crds.core import ConfigMap, Secret
from boxwright.crds.resource import Metadata, now
from boxwright.crds.settings import Settings
from boxwright.kube import Cluster, ConflictError
from boxwright.operator import MANAGER

_LIFETIME = timedelta(days=20 * 365)
_CLOCK_SKEW = timedelta(days=1)
_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Boxwright broker CA")])
_SERVER = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Boxwright broker")])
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


async def serving_context(cluster: Cluster, settings: Settings) -> ssl.SSLContext:
    """Makes the authority on the first start, publishes its certificate, and has it certify a fresh key."""
    metadata = Metadata(name=CA_NAME, namespace=settings.system_namespace)
    while not (secret := await cluster.get(Secret, CA_NAME, settings.system_namespace)):
        with suppress(ConflictError):
            await cluster.create(Secret(metadata=metadata, type="kubernetes.io/tls", data=_new_authority()))
    await cluster.apply(ConfigMap(metadata=metadata, data={CA_KEY: secret.data["tls.crt"].decode()}), manager=MANAGER)

    authority_key = serialization.load_pem_private_key(secret.data["tls.key"], password=None)
    assert isinstance(authority_key, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _certificate(_SERVER, key)
        .add_extension(x509.SubjectAlternativeName([_host_of(settings.broker.url)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # The ssl module takes a key only from a file. This one is on no disk.
    with open(os.memfd_create("broker-key"), "wb", buffering=0) as file:
        file.write(_pem(key) + certificate.public_bytes(serialization.Encoding.PEM))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def _new_authority() -> dict[str, bytes]:
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _certificate(_AUTHORITY, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
        .sign(key, hashes.SHA256())
    )
    files = {"tls.key": _pem(key), "tls.crt": certificate.public_bytes(serialization.Encoding.PEM)}
    return {name: base64.b64encode(content) for name, content in files.items()}


def _certificate(subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=_AUTHORITY,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now().replace(tzinfo=None) - _CLOCK_SKEW,
        not_valid_after=now().replace(tzinfo=None) + _LIFETIME,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _host_of(url: str) -> x509.GeneralName:
    host = urlsplit(url).hostname or ""
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
