"""The CA that a namespace's boxes trust for the hosts of their secrets.

It follows from a seed alone. So every node makes the same one, and a box that is forked or moved trusts it still.
"""

import hashlib
import ssl
from datetime import UTC, datetime
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric import ec

from boxwright.pki import Signer, new_key, tls_context

_VALID = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=1024)
def authority_certificate(seed: str) -> str:
    return _signer(seed).own_certificate(_VALID).decode()


@lru_cache(maxsize=1024)
def serving_context(seed: str, name: str) -> ssl.SSLContext:
    key = new_key()
    context = tls_context(
        key, _signer(seed).certify("CN=Boxwright relay", key.public_key(), _VALID, [name]), server=True
    )
    context.minimum_version = ssl.TLSVersion.TLSv1_2  # The client is whatever the image holds.
    context.set_alpn_protocols(["http/1.1"])
    context.num_tickets = 0
    return context


def _signer(seed: str) -> Signer:
    # Browsers tell certificates apart by issuer and serial number, and would hold only one of two namesakes.
    name = f"CN=Boxwright secrets CA {hashlib.sha256(seed.encode()).hexdigest()[:16]}"
    # 248 bits are always below the curve's order.
    return Signer(name, ec.derive_private_key(int(seed[:62], 16) + 1, ec.SECP256R1()))
