"""The cluster's own certificate authority, and the certificates that it signs."""

from datetime import timedelta
from pathlib import Path

from boxwright.linux.files import build_once
from boxwright.local.home import write_private
from boxwright.local.ports import LOOPBACK
from boxwright.pki import Signer, from_now, new_key, private_pem

LIFETIME = timedelta(days=20 * 365)


def ensure_pki(folder: Path) -> Path:
    """Return a folder with ca.crt, tokens.key, and a .crt and .key each for apiserver, admin and controller-manager."""
    return build_once(folder, _issue_all)


def _issue_all(folder: Path) -> None:
    # The authority's key is never stored: nothing is signed later, so nobody can steal it.
    signer, valid = Signer("CN=boxwright-local", new_key()), from_now(LIFETIME)
    (folder / "ca.crt").write_bytes(signer.own_certificate(valid))
    for file, name, hosts in (
        ("apiserver", "CN=kube-apiserver", [LOOPBACK, "localhost"]),
        ("admin", "CN=admin,O=system:masters", []),
        ("controller-manager", "CN=system:kube-controller-manager", []),
    ):
        key = new_key()
        write_private(folder / f"{file}.key", private_pem(key).decode())
        (folder / f"{file}.crt").write_bytes(signer.certify(name, key.public_key(), valid, hosts))
    write_private(folder / "tokens.key", private_pem(new_key()).decode())
