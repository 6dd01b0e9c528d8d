"""Tokens that let an API key's rights be used for one purpose on one object, without showing the key."""

import hmac
import re
from typing import Literal

from boxwright.gateway.access.authentication import KeyId
from boxwright.gateway.signing import Signer

Purpose = Literal["envd", "traffic", "public", "volume", "upload"]

_FORM = re.compile("([0-9a-f]{40})[0-9a-f]{40}")


class Tokens:
    """A token is the key's id and a signature. Nothing is stored, so any gateway takes it."""

    def __init__(self, signer: Signer) -> None:
        self._signer = signer

    async def issue(self, purpose: Purpose, key: KeyId, uid: str) -> str:
        return key + await self._signer.sign(f"e2b/{purpose}/{key}/{uid}")

    async def key_behind(self, token: str, purpose: Purpose, uid: str) -> KeyId | None:
        """Whether that key still exists, and what it may do, is for the gate to say."""
        if not (found := _FORM.fullmatch(token)):
            return None
        key = KeyId(found[1])
        return key if hmac.compare_digest(token, await self.issue(purpose, key, uid)) else None
