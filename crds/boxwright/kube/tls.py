"""Keys and TLS contexts for traffic between Boxwright's components."""

import os
import ssl

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def tls_context(key: ec.EllipticCurvePrivateKey, certificate: bytes, *, server: bool) -> ssl.SSLContext:
    """It trusts no authority yet."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # The ssl module takes a key only from a file. This one is on no disk.
    with open(os.memfd_create("key"), "wb", buffering=0) as file:
        file.write(private_pem(key) + certificate)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context
