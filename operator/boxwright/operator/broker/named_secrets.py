"""Reads a Secret that a Box names."""

import asyncio
from datetime import timedelta

from boxwright.crds.box import Box
from boxwright.crds.broker import Refused
from boxwright.crds.core import Secret
from boxwright.crds.own_secrets import ONLY_BOX_ANNOTATION, own_secret_names
from boxwright.crds.resource import now
from boxwright.kube import Cluster

_ARRIVAL = timedelta(seconds=15)
_POLL_SECONDS = 0.05


async def named_secret(cluster: Cluster, box: Box, name: str) -> Secret | None:
    while not (secret := await cluster.get(Secret, name, box.namespace)):
        # A box's own Secret names it as the owner, and so comes a moment after it.
        created = box.metadata.creation_timestamp
        if not (name in own_secret_names(box) and created and now() < created + _ARRIVAL):
            return None
        await asyncio.sleep(_POLL_SECONDS)
    if secret.metadata.annotations.get(ONLY_BOX_ANNOTATION, box.uid) != box.uid:
        raise Refused("SecretNotAllowed", f"The Secret {name} belongs to another box. Give this one its own.")
    return secret
