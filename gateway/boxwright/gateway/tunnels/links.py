"""Signed links. One opens one tunnel to one box until it expires, at any gateway."""

import hmac
import time

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.core import Secret
from boxwright.crds.tunnel import LINK_SECRET, LINK_SECRET_KEY
from boxwright.gateway.tunnels.table import LiveTunnel
from boxwright.kube import Cluster


class Links:
    """A link is the tunnel's id, a Unix time and a signature, joined by dots."""

    def __init__(self, cluster: Cluster, system_namespace: str) -> None:
        self._cluster = cluster
        self._system_namespace = system_namespace
        self._key = b""

    async def sign(self, live: LiveTunnel, expires: int) -> str:
        if not self._key:
            if not (secret := await self._cluster.get(Secret, LINK_SECRET, self._system_namespace)):
                raise ApiError(Reason.UNAVAILABLE, "the operator has not yet made the key for links")
            self._key = secret.data[LINK_SECRET_KEY]
        claim = f"{live.tunnel.id}.{expires}"
        return f"{claim}.{hmac.digest(self._key, f'{claim}.{live.box.uid}'.encode(), 'sha256')[:20].hex()}"

    async def seconds_left(self, live: LiveTunnel, link: str) -> int:
        """It is 0 for a link that is not good for this tunnel."""
        parts = link.split(".")
        if not (link.isascii() and len(parts) == 3 and parts[1].isdigit() and len(parts[1]) <= 12):
            return 0
        expires = int(parts[1])
        return max(expires - int(time.time()), 0) if hmac.compare_digest(link, await self.sign(live, expires)) else 0
