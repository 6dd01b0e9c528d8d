"""Finding, creating and changing boxes, each with the right that it takes."""

import asyncio
import contextlib
import hashlib
import json
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.own_secrets import own_secret_names
from boxwright.crds.resource import GROUP, STALLED
from boxwright.gateway.access.authorization import Right, may_exec, may_restore
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.access.writer import Writer
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.earlier_execs import with_execs_as_stored
from boxwright.gateway.boxes.guests import Guest, Guests
from boxwright.gateway.boxes.own_secrets import InlineValues, discard_secrets, may_create_secrets
from boxwright.gateway.boxes.states import (
    has_settled,
    is_about_to_run,
    is_current,
    is_open,
    is_shut,
    not_running,
    require_ready,
    unready,
)
from boxwright.gateway.failures import is_name
from boxwright.gateway.named_secrets import require_readable
from boxwright.gateway.paging import list_page
from boxwright.kube import Cluster, ConflictError

Json = Mapping[str, Any]

CREATION_ANNOTATION = f"{GROUP}/creation"  # Hashes of the idempotency key and of the request, joined by a dot.

_STARTING_SECONDS = 300
_SPREADING_SECONDS = 5


@dataclass(frozen=True)
class Creation:
    box: Box
    writer: Writer
    is_repeat: bool

    async def undo(self, caller: Caller) -> bool:
        """Says whether it could. Whoever may edit annotations can make any box pass for their earlier one."""
        if self.is_repeat and not await caller.may(Right("delete", "boxes", self.box.namespace, self.box.name)):
            return False
        await self.writer.delete(self.box)
        return True


class Boxes:
    """`box` is a name or an id. `wait` is in seconds, and with 0 a method returns as soon as it has written."""

    def __init__(self, cluster: Cluster, directory: Directory, guests: Guests) -> None:
        self._cluster = cluster
        self._directory = directory
        self._guests = guests

    async def guest(self, caller: Caller, namespace: str, box: str, *, only_usage: bool = False) -> Guest:
        """The way into a box. For a running one it makes no call to the API server."""
        return self._guests.of(await self.opened(await self.entrusted(caller, namespace, box, only_usage=only_usage)))

    async def entrusted(self, caller: Caller, namespace: str, box: str, *, only_usage: bool = False) -> Box:
        """The box in whatever state, if the caller may see inside it."""
        found = self._directory.seen(namespace, box)
        if not (found and is_open(found)):
            found = await self._directory.fetch(namespace, box)
        name = found.metadata.name if found else box
        await caller.require(Right("get", "boxes", namespace, name) if only_usage else may_exec(namespace, name))
        if not found:
            raise _not_found(namespace, box)
        return found

    async def get(self, caller: Caller, namespace: str, box: str, verb: str = "get") -> Box:
        found = await self._directory.fetch(namespace, box)
        await caller.require(Right(verb, "boxes", namespace, found.name if found else box))
        if not found:
            raise _not_found(namespace, box)
        return found

    async def list(
        self, caller: Caller, namespace: str, labels: str, size: int, token: str | None
    ) -> tuple[list[Box], str | None]:
        await caller.require(Right("list", "boxes", namespace))
        boxes, token = await list_page(self._cluster, Box, namespace, labels, size, token)
        return [self._directory.as_foretold(box) for box in boxes], token

    async def create(
        self, caller: Caller, namespace: str, metadata: Json, spec: Json, *, key: str | None = None, wait: float
    ) -> Box:
        creation = await self.submit(caller, namespace, metadata, spec, key=key)
        return await self.started(caller, creation, wait) if wait else creation.box

    async def started(self, caller: Caller, creation: Creation, wait: float) -> Box:
        box = await self._first_settled(creation.box, wait)
        # Its maker has no handle. A copy whose memory will not run can still start from its disk.
        is_useless = box.status.holds(STALLED) and not box.status.started_at and box.status.phase != "Paused"
        if is_useless and await creation.undo(caller):
            raise unready(box, wait, left_behind=False)
        return require_ready(box, wait)

    async def submit(self, caller: Caller, namespace: str, metadata: Json, spec: Json, *, key: str | None) -> Creation:
        if parent := _name_at(spec, "forkRef"):
            await caller.require(may_exec(namespace, parent))
        writer = await caller.writer(
            Right("create", "boxes", namespace),
            may_exec=bool(parent),
            may_restore=await _require_snapshots(caller, namespace, spec),
        )
        await require_readable(caller, namespace, spec)
        inline = InlineValues(spec)
        if inline:
            await caller.require(may_create_secrets(namespace))
        metadata = {"generateName": "box-", **metadata}
        if not is_name(name := metadata.get("name", "box")):
            hint = "lower-case letters, digits, `-` and `.`"
            raise ApiError(Reason.INVALID_ARGUMENT, f"{name!r} is not a name for a box: use {hint}")
        if key:
            mark = f"{digest(caller.username, key)}.{digest(metadata, inline.spec)}"
            annotations = {**metadata.get("annotations", {}), CREATION_ANNOTATION: mark}
            metadata = {"name": f"box-{mark[:12]}", **metadata, "annotations": annotations}
        if inline:  # The names of its Secrets follow from its own.
            metadata = {"name": metadata["generateName"] + secrets.token_hex(5), **metadata}
            spec = inline.spec_for(metadata["name"])
        if "name" in metadata:
            del metadata["generateName"]
        earlier, body = None, {"metadata": metadata, "spec": spec}
        try:
            box = await (inline.create_box(writer, namespace, body) if inline else writer.create(Box, namespace, body))
        except ConflictError:
            if not (key and (earlier := await self._created_earlier(namespace, metadata["name"], mark))):
                raise
            box = earlier
            if box.metadata.generation > 1:  # It no longer holds only what the caller sent.
                await caller.require(Right("get", "boxes", namespace, box.name))
        return Creation(box, writer, is_repeat=earlier is not None)

    async def change(
        self, caller: Caller, namespace: str, box: str, spec: Json, metadata: Json | None = None, *, wait: float
    ) -> Box:
        """`spec` and `metadata` are merge patches."""
        found = await self.get(caller, namespace, box, "patch")
        return await self.ready(await self.patch(caller, found, spec, metadata), wait)

    async def delete(self, caller: Caller, namespace: str, box: str, *, wait: float = 0) -> None:
        found = await self.get(caller, namespace, box, "delete")
        await (await caller.writer(Right("delete", "boxes", namespace, found.name))).delete(found)
        if wait:
            await self.gone(found, wait)

    async def opened(self, box: Box) -> Box:
        """The box once it runs. This checks no right, so it is for those who were admitted by other means."""
        if not (found := box if is_open(box) else await self._wait_until_open(box)):
            raise _not_found(box.namespace, box.name)
        return found

    async def ready(self, box: Box, wait: float) -> Box:
        return require_ready(await self._settled(box, wait), wait) if wait else box

    async def first_ready(self, creation: Creation, wait: float) -> Box:
        return require_ready(await self._first_settled(creation.box, wait), wait) if wait else creation.box

    async def spread(self, box: Box) -> None:
        """Give its node a moment to take up a change. By then the gateways have heard of it too."""
        await self._directory.wait(box, is_current, _SPREADING_SECONDS)

    async def patch(self, caller: Caller, box: Box, spec: Json, metadata: Json | None = None) -> Box:
        right = Right("patch", "boxes", box.namespace, box.name)
        writer = await caller.writer(
            right,
            may_exec=await caller.may(may_exec(box.namespace, box.name)),
            may_restore=await _require_snapshots(caller, box.namespace, spec),
        )
        await require_readable(caller, box.namespace, spec)
        inline = InlineValues(await with_execs_as_stored(self._cluster, box, spec))
        changes = {"metadata": metadata or {}, "spec": inline.spec_for(box.name)}
        if inline:
            await caller.require(may_create_secrets(box.namespace))
        changed = await (inline.patch_box(writer, box, changes) if inline else writer.patch(box, changes))
        if replaced := own_secret_names(box) - own_secret_names(changed):
            try:
                await self.spread(changed)
            finally:
                await asyncio.shield(discard_secrets(writer, box, replaced))
        return changed

    async def gone(self, box: Box, wait: float) -> None:
        if await self._directory.wait(box, lambda _: False, wait):
            raise ApiError(Reason.TIMEOUT, f"the box {box.name} is still there after {wait:g} s", box=box.name)

    async def _first_settled(self, box: Box, wait: float) -> Box:
        """The write that says Ready would be much of the wait, so the node is asked directly."""
        deadline = time.monotonic() + wait
        box = await self._settled(box, wait, lambda seen: has_settled(seen) or is_about_to_run(seen))
        if is_about_to_run(box):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(deadline - time.monotonic()):
                    box = await self._guests.meet(box)
        return await self._settled(box, deadline - time.monotonic())

    async def _settled(self, box: Box, wait: float, until: Callable[[Box], bool] = has_settled) -> Box:
        if not (settled := await self._directory.wait(box, until, wait)):
            raise ApiError(Reason.BOX_NOT_FOUND, f"the box {box.name} was deleted before it was ready")
        return settled

    async def _wait_until_open(self, box: Box) -> Box | None:
        found = await self._directory.wait(box, lambda seen: is_open(seen) or is_shut(seen), _STARTING_SECONDS)
        if not found or found.deleting:
            return None
        if is_open(found):
            return found
        if is_shut(found) and not found.status.holds(STALLED):
            raise not_running(found)
        raise unready(found, _STARTING_SECONDS)

    async def _created_earlier(self, namespace: str, name: str, mark: str) -> Box | None:
        box = await self._cluster.get(Box, name, namespace)
        found = box.metadata.annotations.get(CREATION_ANNOTATION, "") if box and not box.deleting else ""
        if found != mark and found.partition(".")[0] == mark.partition(".")[0]:
            raise ApiError(Reason.INVALID_ARGUMENT, "the idempotency key was used for a different request")
        return box if found == mark else None


def new_token() -> str:
    return secrets.token_urlsafe(9)


async def _require_snapshots(caller: Caller, namespace: str, spec: Json) -> bool:
    """Says whether the spec names any."""
    names = [name for name in (_name_at(spec, "snapshotRef"), _name_at(spec, "reset", "snapshotRef")) if name]
    for name in names:
        await caller.require(may_restore(namespace, name))
    return bool(names)


def _name_at(spec: Json, *path: str) -> str | None:
    """The API server has yet to judge the spec."""
    value: Any = spec
    for key in (*path, "name"):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, str) else None


def _not_found(namespace: str, box: str) -> ApiError:
    return ApiError(Reason.BOX_NOT_FOUND, f"there is no box {box!r} in the namespace {namespace}")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
