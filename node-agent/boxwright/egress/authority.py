"""The CA that a namespace's boxes trust for the hosts of their secrets.

It follows from a seed alone. So every node makes the same one, and a box that is forked or moved trusts it still.
"""

import os
import ssl
from datetime import UTC, datetime
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

_AUTHORITY = x509.Name.from_rfc4514_string("CN=Boxwright secrets CA")
_SERVER = x509.Name.from_rfc4514_string("CN=Boxwright relay")
_VALID = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
_PEM = serialization.Encoding.PEM


@lru_cache(maxsize=1024)
def authority_certificate(seed: str) -> str:
    key = _authority_key(seed)
    draft = (
        _draft(_AUTHORITY, key, serial=1)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_SIGNS_CERTIFICATES, critical=True)
    )
    return draft.sign(key, hashes.SHA256(), ecdsa_deterministic=True).public_bytes(_PEM).decode()


@lru_cache(maxsize=1024)
def serving_context(seed: str, name: str) -> ssl.SSLContext:
    authority, key = _authority_key(seed), ec.generate_private_key(ec.SECP256R1())
    certificate = (
        _draft(_SERVER, key, x509.random_serial_number())
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
        .sign(authority, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    context.num_tickets = 0
    with open(os.memfd_create("relay-key"), "wb", buffering=0) as file:  # `ssl` takes a key only from a file.
        file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        file.write(certificate.public_bytes(_PEM))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def _authority_key(seed: str) -> ec.EllipticCurvePrivateKey:
    return ec.derive_private_key(int(seed[:62], 16) + 1, ec.SECP256R1())  # 248 bits are always below the curve's order.


def _draft(subject: x509.Name, key: ec.EllipticCurvePrivateKey, serial: int) -> x509.CertificateBuilder:
    draft = x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), serial)
    draft = draft.not_valid_before(_VALID[0]).not_valid_after(_VALID[1])
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
