"""Keys, certificates and TLS contexts."""

import ipaddress
import os
import ssl
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

Key = ec.EllipticCurvePrivateKey
Validity = tuple[datetime, datetime]

_PEM = serialization.Encoding.PEM
_CLOCK_SKEW = timedelta(days=1)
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


def new_key() -> Key:
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: Key) -> bytes:
    """Not PKCS #8, from which the API server cannot take the public half of its token key."""
    return key.private_bytes(_PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())


def public_pem(key: Key) -> bytes:
    return key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def from_now(lifetime: timedelta) -> Validity:
    return datetime.now(UTC) - _CLOCK_SKEW, datetime.now(UTC) + lifetime


def tls_context(key: Key, certificate: bytes, *, server: bool) -> ssl.SSLContext:
    """It trusts no authority yet."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # The ssl module takes a key only from a file. This one is on no disk.
    with open(os.memfd_create("key"), "wb", buffering=0) as file:
        file.write(private_pem(key) + certificate)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


class Signer:
    """A certificate authority. Names are written as in `CN=admin,O=team`, and certificates come as PEM."""

    def __init__(self, name: str, key: Key) -> None:
        self._name = name
        self._key = key

    def own_certificate(self, valid: Validity) -> bytes:
        """The same bytes each time, for the same name, key and validity."""
        return (
            self._draft(self._name, self._key.public_key(), valid, serial=1)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .sign(self._key, hashes.SHA256(), ecdsa_deterministic=True)
            .public_bytes(_PEM)
        )

    def certify(self, name: str, key: ec.EllipticCurvePublicKey, valid: Validity, hosts: Sequence[str] = ()) -> bytes:
        """For the server of these hosts or, with none, for a client. Neither can pass for the other."""
        draft = self._draft(name, key, valid, x509.random_serial_number())
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
        purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        return (
            draft.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
            .public_bytes(_PEM)
        )

    def _draft(
        self, name: str, key: ec.EllipticCurvePublicKey, valid: Validity, serial: int
    ) -> x509.CertificateBuilder:
        issuer, subject = x509.Name.from_rfc4514_string(self._name), x509.Name.from_rfc4514_string(name)
        draft = (
            x509.CertificateBuilder(issuer, subject, key, serial).not_valid_before(valid[0]).not_valid_after(valid[1])
        )
        return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
