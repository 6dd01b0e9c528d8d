"""The cluster's own certificate authority, and the certificates that it signs."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from boxwright.linux.files import build_once
from boxwright.local.home import write_private
from boxwright.local.ports import LOOPBACK

LIFETIME = datetime.timedelta(days=20 * 365)
AUTHORITY = x509.Name.from_rfc4514_string("CN=boxwright-local")


def ensure_pki(folder: Path) -> Path:
    """Return a folder with ca.crt, tokens.key, and a .crt and .key each for apiserver, admin and controller-manager."""
    return build_once(folder, _issue_all)


def _issue_all(folder: Path) -> None:
    # The authority's key is never stored: nothing is signed later, so nobody can steal it.
    authority = ec.generate_private_key(ec.SECP256R1())
    signing_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    root = _draft(AUTHORITY, authority, authority).add_extension(x509.BasicConstraints(True, 0), critical=True)
    _sign(root.add_extension(signing_only, critical=True), authority, folder / "ca.crt")

    def issue(name: str, subject: str, purpose: x509.ObjectIdentifier) -> None:
        key = _new_key(folder / f"{name}.key")
        draft = _draft(x509.Name.from_rfc4514_string(subject), key, authority)
        draft = draft.add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
        if purpose == ExtendedKeyUsageOID.SERVER_AUTH:
            names = [x509.IPAddress(ipaddress.ip_address(LOOPBACK)), x509.DNSName("localhost")]
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        _sign(draft, authority, folder / f"{name}.crt")

    issue("apiserver", "CN=kube-apiserver", ExtendedKeyUsageOID.SERVER_AUTH)
    issue("admin", "CN=admin,O=system:masters", ExtendedKeyUsageOID.CLIENT_AUTH)
    issue("controller-manager", "CN=system:kube-controller-manager", ExtendedKeyUsageOID.CLIENT_AUTH)
    _new_key(folder / "tokens.key")


def _new_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    write_private(path, pem.decode())
    return key


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, authority: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(AUTHORITY)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()), critical=False)
    )


def _sign(draft: x509.CertificateBuilder, authority: ec.EllipticCurvePrivateKey, path: Path) -> None:
    path.write_bytes(draft.sign(authority, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
