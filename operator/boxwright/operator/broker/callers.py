"""Which component a token speaks for."""

import hashlib
import time
from typing import NamedTuple

from boxwright.crds.broker import AUDIENCE, GATEWAY_ACCOUNT, NODE_ACCOUNT
from boxwright.crds.core import TokenReview, TokenReviewSpec
from boxwright.kube import Cluster

_NODE_CLAIM = "authentication.kubernetes.io/node-name"
_TRUST_SECONDS = 30


class Component(NamedTuple):
    node: str | None  # None for a gateway.


class Callers:
    def __init__(self, cluster: Cluster, system_namespace: str) -> None:
        self._cluster = cluster
        self._accounts = f"system:serviceaccount:{system_namespace}:"
        self._reviewed: dict[bytes, tuple[Component, float]] = {}  # only good tokens, so strangers cannot fill it

    async def identify(self, token: str) -> Component | None:
        fingerprint = hashlib.sha256(token.encode(errors="replace")).digest()
        component, expiry = self._reviewed.get(fingerprint, (None, 0.0))
        if time.monotonic() < expiry:
            return component
        if component := await self._review(token):
            moment = time.monotonic()
            self._reviewed = {key: entry for key, entry in self._reviewed.items() if moment < entry[1]}
            self._reviewed[fingerprint] = (component, moment + _TRUST_SECONDS)
        return component

    async def _review(self, token: str) -> Component | None:
        review = await self._cluster.create(TokenReview(spec=TokenReviewSpec(token=token, audiences=[AUDIENCE])))
        verdict = review.status
        if not verdict.authenticated or AUDIENCE not in verdict.audiences:
            return None
        if verdict.user.username == self._accounts + GATEWAY_ACCOUNT:
            return Component(None)
        node = next(iter(verdict.user.extra.get(_NODE_CLAIM, [])), None)
        return Component(node) if node and verdict.user.username == self._accounts + NODE_ACCOUNT else None
