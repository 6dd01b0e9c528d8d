"""Every box in the cluster, as last seen."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator

from boxwright.aio.waiting import wait_for_event
from boxwright.crds.box import Box, BoxStatus
from boxwright.gateway.failures import is_name
from boxwright.kube import Changed, Cluster, KubeError, Synced, watch

Listener = Callable[[Box | None, Box | None], None]  # The box before and after. None is its absence.

_DOUBT_SECONDS = 5.0  # While the watch is silent, and so may be stalled, a wait looks for itself this often.
_LAG_SECONDS = 0.25
_FORETOLD_SECONDS = 10.0
_ID_LENGTH = 26


class Directory:
    def __init__(self, cluster: Cluster) -> None:
        self.synced = asyncio.Event()
        self._cluster = cluster
        self._events_heard = 0
        self._newest_version = 0
        self._boxes: dict[str, dict[str, Box]] = defaultdict(dict)  # By namespace, then name.
        self._by_id: dict[str, Box] = {}
        self._foretold: dict[str, BoxStatus] = {}  # By uid.
        self._listeners: dict[str, set[Listener]] = defaultdict(set)

    async def run(self) -> None:
        async for event in watch(self._cluster, Box):
            if isinstance(event, Synced):
                self.synced.set()
            else:
                self._note(event.obj, exists=isinstance(event, Changed))

    def seen(self, namespace: str, name_or_id: str) -> Box | None:
        """From memory, so it may be a moment out of date."""
        box = self._boxes.get(namespace, {}).get(name_or_id) or self._by_id.get(name_or_id)
        return self.as_foretold(box) if box and box.metadata.namespace == namespace else None

    def seen_in(self, namespace: str) -> list[Box]:
        return list(self._boxes.get(namespace, {}).values())

    def seen_anywhere(self) -> list[Box]:
        """Those that have an id."""
        return list(self._by_id.values())

    async def with_id(self, id: str) -> Box | None:
        """For those who name no namespace. Strangers may ask, so it never calls the API server."""
        if id not in self._by_id and len(id) == _ID_LENGTH:  # Another gateway may have heard of it first.
            found = asyncio.Event()
            with self.listening(lambda *_: found.set(), to=id):
                await wait_for_event(found, _LAG_SECONDS)
        return self._by_id.get(id)

    async def fetch(self, namespace: str, name_or_id: str) -> Box | None:
        """From the API server."""
        if not (is_name(namespace) and is_name(name_or_id)):
            return None
        seen = self.seen(namespace, name_or_id)
        box = await self._cluster.get(Box, seen.name if seen else name_or_id, namespace)
        if box and name_or_id not in (box.name, box.status.id):  # A later box of that name.
            box = None
        if not box and len(name_or_id) == _ID_LENGTH:  # The API server looks through the whole namespace for it.
            box = next(iter(await self._cluster.list(Box, namespace, fields={"status.id": name_or_id})), None)
        return box and self.as_foretold(box)

    def foretell(self, box: Box, status: BoxStatus) -> Box:
        """Show a first status that the box's node has yet to write, so that no later answer steps back from it."""
        self._foretold[box.uid] = status
        asyncio.get_running_loop().call_later(_FORETOLD_SECONDS, self._foretold.pop, box.uid, None)
        return self.as_foretold(box)

    def as_foretold(self, box: Box) -> Box:
        if box.status.started_at or not box.status.node_name or not (status := self._foretold.get(box.uid)):
            return box
        return box.replace(
            status=box.status.replace(**{name: getattr(status, name) for name in status.model_fields_set})
        )

    @contextlib.contextmanager
    def listening(self, listener: Listener, to: str = "") -> Iterator[None]:
        """`to` is a namespace, or a box's uid or id. Without it, the listener hears of every box."""
        self._listeners[to].add(listener)
        try:
            yield
        finally:
            self._listeners[to].remove(listener)
            if not self._listeners[to]:
                del self._listeners[to]

    async def wait(self, box: Box, until: Callable[[Box], bool], seconds: float) -> Box | None:
        """The box once the condition holds, or as it is when the time has run out. None if it is gone."""
        newest: Box | None = box
        news = asyncio.Event()

        def hear(_: Box | None, after: Box | None) -> None:
            nonlocal newest
            if newest and (after is None or _version(after) > _version(newest)):
                newest = after and self.as_foretold(after)
                news.set()

        async def look() -> None:
            with contextlib.suppress(KubeError, TimeoutError):  # The wait may outlast an outage.
                async with asyncio.timeout(_DOUBT_SECONDS):
                    found = await self._cluster.get(Box, box.name, box.namespace)
                hear(None, found if found and found.uid == box.uid else None)

        if (seen := self.seen(box.namespace, box.name)) and seen.uid == box.uid:
            hear(None, seen)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        with self.listening(hear, to=box.uid):
            if self._has_passed(box):
                await look()
            while newest and not until(newest) and (remaining := deadline - loop.time()) > 0:
                news.clear()
                heard = self._events_heard
                if await wait_for_event(news, min(remaining, _DOUBT_SECONDS)):
                    continue
                if heard == self._events_heard or remaining <= _DOUBT_SECONDS or self._has_passed(box):
                    await look()
        return newest

    def _has_passed(self, box: Box) -> bool:
        """Whether the watch is beyond this version and lacks the box, whose end it has then told already."""
        seen = self._boxes.get(box.namespace, {}).get(box.name)
        return _version(box) <= self._newest_version and not (seen and seen.uid == box.uid)

    def _note(self, box: Box, *, exists: bool) -> None:
        self._events_heard += 1
        self._newest_version = max(self._newest_version, _version(box))
        neighbours = self._boxes[box.namespace]
        before = neighbours.pop(box.name, None)
        self._by_id.pop(box.status.id or "", None)
        if exists:
            neighbours[box.name] = box
            if box.status.id:
                self._by_id[box.status.id] = box
        elif not neighbours:
            del self._boxes[box.namespace]
        for topic in {"", box.namespace, box.uid, box.status.id or ""}:
            for listener in tuple(self._listeners.get(topic, ())):
                listener(before, box if exists else None)


def _version(box: Box) -> int:
    return int(box.metadata.resource_version)
