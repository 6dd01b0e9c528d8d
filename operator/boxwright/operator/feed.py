"""Keeps the view current: through kopf for Boxwright's own kinds, and by plain watches for Kubernetes' own."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, cast

import kopf

from boxwright.crds.resource import API_VERSION, GROUP, VERSION, Key
from boxwright.kube import Changed, Cluster, Deleted, KubeError, Synced, watch
from boxwright.kube.watching import WATCH_SECONDS
from boxwright.operator import MANAGER
from boxwright.operator.view import Store, View

log = logging.getLogger(__name__)


class Feed:
    def __init__(self, cluster: Cluster, view: View, system_namespace: str, watch_seconds: int = WATCH_SECONDS) -> None:
        self._cluster = cluster
        self._watch_seconds = watch_seconds
        self._own = [store for store in view.stores() if store.kind.api_version == API_VERSION]
        self._foreign = [store for store in view.stores() if store not in self._own]
        self._namespaces: dict[Store[Any], str] = {view.leases: system_namespace}
        self._unlisted = set(view.stores())
        self.filled = asyncio.Event()  # once everything that existed at the start is in the view

    async def follow(self) -> None:
        """Fills the view, and then does all that kopf does not."""
        async with asyncio.TaskGroup() as tasks:
            for store in self._foreign:
                tasks.create_task(self._watch(store, self._namespaces.get(store, "")))
            # kopf does not say when its first list is complete, and no box may be placed before then.
            for store in self._own:
                tasks.create_task(self._watch(store, until_listed=True))
            tasks.create_task(self._sweep())

    async def refresh(self) -> None:
        """Lists Boxwright's own kinds again, so that the view has all that an earlier leader wrote."""
        async with asyncio.TaskGroup() as tasks:
            for store in self._own:
                tasks.create_task(self._watch(store, until_listed=True))

    async def run_kopf(self, on_stop: Callable[[], Awaitable[None]]) -> None:
        """Runs until SIGTERM or SIGINT, which kopf handles, and then awaits `on_stop`."""
        await kopf.operator(
            registry=self._handlers(on_stop),
            settings=self._settings(),
            clusterwide=True,
            identity=cast(Any, MANAGER),  # Or it looks up the user's name, and in a pod the user has none.
        )

    def _handlers(self, on_stop: Callable[[], Awaitable[None]]) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            connection = self._cluster.connection
            return kopf.AiohttpSession(server=connection.server, aiohttp_session=connection.new_session())

        @kopf.on.cleanup(registry=registry)
        async def stop(**_: Any) -> None:
            await on_stop()

        for store in self._own:
            kopf.on.event(GROUP, VERSION, store.kind.plural, param=store, registry=registry)(_take_in)
        return registry

    def _settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.peering.standalone = True
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.watching.server_timeout = self._watch_seconds
        settings.watching.client_timeout = self._watch_seconds * 1.25
        settings.networking.request_timeout = self._watch_seconds
        settings.networking.error_backoffs = itertools.repeat(1)  # By default it slows down, and then gives up.
        return settings

    async def _watch(self, store: Store[Any], namespace: str = "", *, until_listed: bool = False) -> None:
        async with aclosing(watch(self._cluster, store.kind, namespace, seconds=self._watch_seconds)) as events:
            async for event in events:
                match event:
                    case Changed(obj):
                        store.put(obj)
                    case Deleted(obj):
                        store.remove(obj.key, obj.uid)
                    case Synced():
                        self._unlisted.discard(store)
                        if not self._unlisted:
                            self.filled.set()
                        if until_listed:
                            return

    async def _sweep(self) -> None:
        """kopf misses whatever is deleted while its watch is broken, and such a Box would hold its room for ever."""
        while True:
            await asyncio.sleep(self._watch_seconds)
            for store in self._own:
                known = list(store)  # before asking, or a newer object would pass for a deleted one
                if not known:
                    continue
                try:
                    newest = max(int(obj.metadata.resource_version) for obj in known)
                    existing = await self._cluster.uids(store.kind, since=newest)
                except KubeError as error:
                    log.warning("Cannot list the %s: %s", store.kind.plural, error)
                    continue
                for obj in known:
                    if obj.uid not in existing:
                        store.remove(obj.key, obj.uid)


async def _take_in(*, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
    """The one kopf handler. The store's subscribers turn a change into entries in their queues."""
    store: Store[Any] = param
    metadata = event["object"]["metadata"]
    key = Key(metadata["namespace"], metadata["name"])
    if event["type"] == "DELETED":
        store.remove(key, metadata["uid"])
    elif not store.has_seen(key, metadata["resourceVersion"]):
        store.put(store.kind.model_validate(event["object"]))


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf copies every object three times for a diff that event handlers never see, which is half its cost."""

    def build(self, **_: Any) -> Any:
        return None

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None
