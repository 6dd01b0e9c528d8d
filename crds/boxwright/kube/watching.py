"""A watch that lasts: it lists, follows, reconnects, and lists again when it has fallen too far behind."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Generic

from pydantic import ValidationError

from boxwright.kube.cluster import Cluster, R, path_of, selectors
from boxwright.kube.errors import ApiError, KubeError, api_error

log = logging.getLogger(__name__)

WATCH_SECONDS = 60
_FIRST_DELAY, _LONGEST_DELAY = 0.1, 5.0


@dataclass(frozen=True)
class Changed(Generic[R]):
    """An object is new or has changed."""

    obj: R


@dataclass(frozen=True)
class Deleted(Generic[R]):
    """An object is gone, or no longer matches the selectors."""

    obj: R


@dataclass(frozen=True)
class Synced:
    """Every object that existed when the watch began has been reported. Comes once."""

    unreadable: frozenset[str] = frozenset()  # But for these uids, of objects that this version cannot read.


class _Known(Generic[R]):
    """What has been reported so far, by uid, against which a new list is compared."""

    def __init__(self, kind: type[R]) -> None:
        self._kind = kind
        self._objects: dict[str, R] = {}

    def replace(self, items: list[dict[str, Any]]) -> Iterator[Changed[R] | Deleted[R]]:
        # Deletions come first, so that a name used again is reported in the order that it happened.
        for uid in self._objects.keys() - {item["metadata"]["uid"] for item in items}:
            yield Deleted(self._objects.pop(uid))
        for item in items:
            yield from self.update(item)

    def update(self, item: dict[str, Any]) -> Iterator[Changed[R]]:
        metadata = item["metadata"]
        known = self._objects.get(metadata["uid"])
        if known and known.metadata.resource_version == metadata["resourceVersion"]:
            return
        try:
            obj = self._objects[metadata["uid"]] = self._kind.model_validate(item)
        except ValidationError as error:
            log.error("Ignoring %s %s, which this version cannot read: %s", self._kind.kind, metadata["name"], error)
        else:
            yield Changed(obj)

    def missing(self, items: list[dict[str, Any]]) -> frozenset[str]:
        return frozenset(item["metadata"]["uid"] for item in items).difference(self._objects)

    def remove(self, item: dict[str, Any]) -> Iterator[Deleted[R]]:
        if known := self._objects.pop(item["metadata"]["uid"], None):
            yield Deleted(known)


async def watch(
    cluster: Cluster,
    kind: type[R],
    namespace: str = "",
    *,
    fields: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    seconds: int = WATCH_SECONDS,
) -> AsyncGenerator[Changed[R] | Deleted[R] | Synced, None]:
    """Reports for ever, riding out every failure of the API server.

    The server ends each request after `seconds`, and we do a little later, so a silent connection is soon replaced.
    """
    path, query = path_of(kind, namespace), selectors(fields, labels)
    follow = query | {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
    known = _Known(kind)
    version, synced, delay = "", False, _FIRST_DELAY
    while True:
        try:
            if not version:
                listing = json.loads(await cluster.connection.call("GET", path, query))
                version = listing["metadata"]["resourceVersion"]
                for change in known.replace(listing["items"]):
                    yield change
                if not synced:
                    synced = True
                    yield Synced(known.missing(listing["items"]))
            began = time.monotonic()
            async with cluster.connection.lines(path, follow | {"resourceVersion": version}, seconds * 1.25) as lines:
                async for line in lines:
                    if not line.endswith(b"\n"):
                        break  # cut off
                    event = json.loads(line)
                    item = event["object"]
                    if event["type"] == "ERROR":
                        raise api_error(item["code"], item["message"])
                    version, delay = item["metadata"]["resourceVersion"], _FIRST_DELAY
                    if event["type"] != "BOOKMARK":
                        for change in known.remove(item) if event["type"] == "DELETED" else known.update(item):
                            yield change
            if time.monotonic() < began + _FIRST_DELAY:  # As a server does that is shutting down.
                await asyncio.sleep(_FIRST_DELAY)
        except KubeError as error:
            if isinstance(error, ApiError) and error.status != HTTPStatus.TOO_MANY_REQUESTS:
                version = ""
            if not (isinstance(error, ApiError) and error.status == HTTPStatus.GONE):
                log.warning("The watch of %s broke, and will resume: %s", kind.plural, error)
            await asyncio.sleep(delay)
            delay = min(delay * 2, _LONGEST_DELAY)
