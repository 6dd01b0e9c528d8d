"""Finding, creating and changing boxes, each with the right that it takes."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import Mapping
from typing import Any

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.own_secrets import own_secret_names
from boxwright.crds.resource import GROUP, READY, STALLED
from boxwright.gateway.access.authorization import Right, may_exec
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.guests import Guest, Guests
from boxwright.gateway.boxes.own_secrets import InlineValues, discard_secrets, may_create_secrets
from boxwright.gateway.failures import is_name, stalled
from boxwright.gateway.paging import list_page
from boxwright.kube import Cluster, ConflictError

Json = Mapping[str, Any]

CREATION_ANNOTATION = f"{GROUP}/creation"  # Hashes of the idempotency key and of the request, joined by a dot.

_STARTING_SECONDS = 300
_SPREADING_SECONDS = 5


class Boxes:
    """`box` is a name or an id. `wait` is in seconds, and with 0 a method returns as soon as it has written."""

    def __init__(self, cluster: Cluster, directory: Directory, guests: Guests) -> None:
        self._cluster = cluster
        self._directory = directory
        self._guests = guests

    async def guest(self, caller: Caller, namespace: str, box: str, *, only_usage: bool = False) -> Guest:
        """The way into a box. For a running one it makes no call to the API server."""
        found = self._directory.seen(namespace, box)
        if not (found and _is_open(found)):
            found = await self._directory.fetch(namespace, box)
        name = found.metadata.name if found else box
        await caller.require(Right("get", "boxes", namespace, name) if only_usage else may_exec(namespace, name))
        if found and not _is_open(found):
            found = await self._wait_until_open(found)
        if not found:
            raise _not_found(namespace, box)
        return self._guests.of(found)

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
        return await list_page(self._cluster, Box, namespace, labels, size, token)

    async def create(
        self, caller: Caller, namespace: str, metadata: Json, spec: Json, *, key: str | None = None, wait: float
    ) -> Box:
        writer = await caller.writer(Right("create", "boxes", namespace))
        inline = InlineValues(spec)
        if inline:
            await caller.require(may_create_secrets(namespace))
        metadata = {"generateName": "box-", **metadata}
        if not is_name(name := metadata.get("name", "box")):
            hint = "lower-case letters, digits, `-` and `.`"
            raise ApiError(Reason.INVALID_ARGUMENT, f"{name!r} is not a name for a box: use {hint}")
        if key:
            mark = f"{_digest(caller.username, key)}.{_digest(metadata, inline.spec)}"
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
        if not wait:
            return box
        box = await self._settled(box, wait)
        is_useless = box.status.holds(STALLED) and not box.status.started_at  # And its maker has no handle.
        # Whoever may edit annotations can make any box pass for their earlier one.
        if is_useless and (not earlier or await caller.may(Right("delete", "boxes", namespace, box.name))):
            await writer.delete(box)
            raise _unready(box, wait, left_behind=False)
        return _require_ready(box, wait)

    async def change(
        self, caller: Caller, namespace: str, box: str, spec: Json, metadata: Json | None = None, *, wait: float
    ) -> Box:
        """`spec` and `metadata` are merge patches."""
        found = await self.get(caller, namespace, box, "patch")
        return await self.ready(await self._patch(caller, found, spec, metadata or {}), wait)

    async def start(self, caller: Caller, namespace: str, box: str, *, wait: float) -> Box:
        found = await self.get(caller, namespace, box)
        has_ended = is_current(found) and found.status.phase in ("Stopped", "Failed")
        if has_ended or found.spec.state != "Running":
            # Only a new token moves a box that has died or expired. Two starts at once choose the same.
            restart = {"restartToken": f"start-{found.metadata.generation}"} if has_ended else {}
            found = await self._patch(caller, found, {"state": "Running", **restart}, {})
        return await self.ready(found, wait)

    async def stop(self, caller: Caller, namespace: str, box: str, *, wait: float) -> Box:
        stopping = await self.change(caller, namespace, box, {"state": "Stopped"}, wait=0)
        if wait and stopping.spec.lifecycle.remove_on_stop:
            await self._gone(stopping, wait)
            return stopping.replace(status=stopping.status.replace(phase="Stopped"))
        return await self.ready(stopping, wait)

    async def delete(self, caller: Caller, namespace: str, box: str, *, wait: float = 0) -> None:
        found = await self.get(caller, namespace, box, "delete")
        await (await caller.writer(Right("delete", "boxes", namespace, found.name))).delete(found)
        if wait:
            await self._gone(found, wait)

    async def opened(self, box: Box) -> Box:
        """The box once it runs. This checks no right, so it is for those who were admitted by other means."""
        if not (found := box if _is_open(box) else await self._wait_until_open(box)):
            raise _not_found(box.namespace, box.name)
        return found

    async def ready(self, box: Box, wait: float) -> Box:
        return _require_ready(await self._settled(box, wait), wait) if wait else box

    async def spread(self, box: Box) -> None:
        """Give its node a moment to take up a change. By then the gateways have heard of it too."""
        await self._directory.wait(box, is_current, _SPREADING_SECONDS)

    async def _patch(self, caller: Caller, box: Box, spec: Json, metadata: Json) -> Box:
        right = Right("patch", "boxes", box.namespace, box.name)
        writer = await caller.writer(right, may_exec=await caller.may(may_exec(box.namespace, box.name)))
        inline = InlineValues(spec)
        changes = {"metadata": metadata, "spec": inline.spec_for(box.name)}
        if inline:
            await caller.require(may_create_secrets(box.namespace))
        changed = await (inline.patch_box(writer, box, changes) if inline else writer.patch(box, changes))
        if replaced := own_secret_names(box) - own_secret_names(changed):
            try:
                await self.spread(changed)
            finally:
                await asyncio.shield(discard_secrets(writer, box, replaced))
        return changed

    async def _gone(self, box: Box, wait: float) -> None:
        if await self._directory.wait(box, lambda _: False, wait):
            raise ApiError(Reason.TIMEOUT, f"the box {box.name} is still there after {wait:g} s", box=box.name)

    async def _settled(self, box: Box, wait: float) -> Box:
        if not (settled := await self._directory.wait(box, _has_settled, wait)):
            raise ApiError(Reason.BOX_NOT_FOUND, f"the box {box.name} was deleted before it was ready")
        return settled

    async def _wait_until_open(self, box: Box) -> Box | None:
        found = await self._directory.wait(box, lambda seen: _is_open(seen) or _is_shut(seen), _STARTING_SECONDS)
        if not found or found.deleting:
            return None
        if _is_open(found):
            return found
        if _is_shut(found) and not found.status.holds(STALLED):
            raise ApiError(Reason.BOX_STOPPED, f"the box {found.name} is stopped")
        raise _unready(found, _STARTING_SECONDS)

    async def _created_earlier(self, namespace: str, name: str, mark: str) -> Box | None:
        box = await self._cluster.get(Box, name, namespace)
        found = box.metadata.annotations.get(CREATION_ANNOTATION, "") if box and not box.deleting else ""
        if found != mark and found.partition(".")[0] == mark.partition(".")[0]:
            raise ApiError(Reason.INVALID_ARGUMENT, "the idempotency key was used for a different request")
        return box if found == mark else None


def new_token() -> str:
    return secrets.token_urlsafe(9)


def is_current(box: Box) -> bool:
    return box.status.observed_generation >= box.metadata.generation


def is_stopping(box: Box) -> bool:
    ready = box.status.condition(READY)
    return box.spec.state != "Running" or box.deleting or (ready is not None and ready.reason == "Stopping")


def _has_settled(box: Box) -> bool:
    return is_current(box) and (box.status.holds(READY) or box.status.holds(STALLED))


def _is_open(box: Box) -> bool:
    return box.status.phase == "Running" and is_current(box) and not is_stopping(box)


def _is_shut(box: Box) -> bool:
    """Whether it will not come to run by itself."""
    at_rest = is_current(box) and (box.status.holds(STALLED) or box.status.phase == "Stopped")
    return at_rest or box.deleting or box.spec.state != "Running"


def _require_ready(box: Box, waited: float) -> Box:
    if not (is_current(box) and box.status.holds(READY)):
        raise _unready(box, waited)
    return box


def _unready(box: Box, waited: float, *, left_behind: bool = True) -> ApiError:
    if is_current(box) and (cause := box.status.condition(STALLED)) and cause.holds:
        error = stalled(f"the box {box.name}", cause, box=box.name)
    else:
        ready = box.status.condition(READY)
        why = f"{ready.reason}: {ready.message}" if ready and is_current(box) else "no controller has seen it"
        error = ApiError(Reason.TIMEOUT, f"the box {box.name} is not ready after {waited:g} s ({why})")
    error.box = box.name if left_behind else None
    return error


def _not_found(namespace: str, box: str) -> ApiError:
    return ApiError(Reason.BOX_NOT_FOUND, f"there is no box {box!r} in the namespace {namespace}")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
