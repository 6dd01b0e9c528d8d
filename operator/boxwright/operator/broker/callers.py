"""Which node a token speaks for."""

import hashlib
import time

from boxwright.crds.broker import AUDIENCE, NODE_ACCOUNT
from boxwright.crds.core import TokenReview, TokenReviewSpec
from boxwright.kube import Cluster

_NODE_CLAIM = "authentication.kubernetes.io/node-name"
_TRUST_SECONDS = 30


class Callers:
    def __init__(self, cluster: Cluster, system_namespace: str) -> None:
        self._cluster = cluster
        self._account = f"system:serviceaccount:{system_namespace}:{NODE_ACCOUNT}"
        self._reviewed: dict[bytes, tuple[str, float]] = {}  # only good tokens, so strangers cannot fill it

    async def node_of(self, token: str) -> str | None:
        fingerprint = hashlib.sha256(token.encode(errors="replace")).digest()
        node, expiry = self._reviewed.get(fingerprint, (None, 0.0))
        if time.monotonic() < expiry:
            return node
        if node := await self._review(token):
            moment = time.monotonic()
            self._reviewed = {key: entry for key, entry in self._reviewed.items() if moment < entry[1]}
            self._reviewed[fingerprint] = (node, moment + _TRUST_SECONDS)
        return node

    async def _review(self, token: str) -> str | None:
        review = await self._cluster.create(TokenReview(spec=TokenReviewSpec(token=token, audiences=[AUDIENCE])))
        verdict = review.status
        if verdict.authenticated and AUDIENCE in verdict.audiences and verdict.user.username == self._account:
            return next(iter(verdict.user.extra.get(_NODE_CLAIM, [])), None)
        return None
