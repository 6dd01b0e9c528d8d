"""What a tool works with, and the one place that decides which boxes and snapshots a model may use."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic.alias_generators import to_camel

from boxwright.api.snapshots import SnapshotInfo
from boxwright.api.tools import DEFAULT_SCOPE, Policy
from boxwright.crds.box import BoxSpec
from boxwright.sdk.aio.box import AsyncBox
from boxwright.sdk.aio.client import AsyncClient
from boxwright.sdk.errors import BoxNotFoundError, InvalidArgumentError, PermissionDeniedError
from boxwright.sdk.specs import spec_from
from boxwright.sdk.tools.results import ToolError

SCOPE_LABEL = "boxwright.dev/tools"

# For the boxes of an agent that has crashed. One that only waits pauses. One that spins never would, so the ttl pauses
# it, unless a tool renews that first. Neither loses anything: the agent's user may only be away for the weekend.
_LEASE = timedelta(days=1)
_RENEW_AFTER = timedelta(hours=1)
_IDLING = {"idleTimeout": "10m"}
_LEASING = spec_from({"ttl": _LEASE, "on_expiry": "Pause"})["lifecycle"]


class Context:
    def __init__(self, client: AsyncClient, policy: Policy) -> None:
        self.client = client
        self.policy = policy
        self.labels = {SCOPE_LABEL: policy.scope or DEFAULT_SCOPE}
        self.spec = _checked_spec(policy.spec)
        self._own_lifecycle: dict[str, Any] = self.spec.pop("lifecycle", {})
        self._under_way: Counter[str] = Counter()

    @property
    def lifecycle(self) -> dict[str, Any]:
        return _IDLING | (self._own_lifecycle or _LEASING)

    async def box(self, name: str, *, renew: bool = True) -> AsyncBox:
        """Tools reach boxes only through this. Renewing a box's lease also resumes it, if that had run out."""
        box = await self.client.boxes.get(name)
        if {box.name, box.info.box_id}.isdisjoint(self.policy.boxes):
            suggestion = "Use one from list_boxes, or create_box. The user can lend this one with the option `boxes`."
            self.require_own("box", name, box.info.labels, suggestion)
        if renew and self._needs_renewal(box):
            with suppress(PermissionDeniedError):
                await box.set_ttl(_LEASE)
        return box

    async def boxes(self) -> list[AsyncBox]:
        found = {box.name: box for box in await self.client.boxes.list("" if self.policy.all_boxes else self.labels)}
        for name in self.policy.boxes:
            with suppress(BoxNotFoundError):
                lent = await self.client.boxes.get(name)
                found[lent.name] = lent
        return list(found.values())

    async def snapshot(self, name: str) -> SnapshotInfo:
        snapshot = await self.client.snapshots.get(name)
        self.require_own("snapshot", name, snapshot.labels, "Use one from list_snapshots.")
        return snapshot

    async def snapshots(self) -> list[SnapshotInfo]:
        return await self.client.snapshots.list("" if self.policy.all_boxes else self.labels)

    async def delete_all(self) -> None:
        """Only what has the label, whatever else the model may use. With none made, that needs no right."""
        if "boxes" in self._under_way:
            boxes = await self.client.boxes.list(self.labels)
            await asyncio.gather(*(box.delete() for box in boxes))
        if "snapshots" in self._under_way:
            await asyncio.gather(*map(self.client.snapshots.delete, await self.client.snapshots.list(self.labels)))

    def has_made(self, labels: dict[str, str]) -> bool:
        return self.labels.items() <= labels.items()

    def require_own(self, kind: str, name: str, labels: dict[str, str], suggestion: str) -> None:
        if not (self.policy.all_boxes or self.has_made(labels)):
            raise ToolError(f"the {kind} {name} is not yours", code="permission_denied", suggestion=suggestion)

    @asynccontextmanager
    async def room_for(self, count: int, kind: Literal["boxes", "snapshots"]) -> AsyncIterator[None]:
        """Make them inside the block, so that calls which run side by side count each other."""
        wanted = self._under_way[kind] = self._under_way[kind] + count
        try:
            held = len(await (self.client.boxes if kind == "boxes" else self.client.snapshots).list(self.labels))
            if held + wanted > self.policy.max_boxes:
                message = f"you may have {self.policy.max_boxes} {kind}, and this would make {held + wanted}"
                suggestion = f"Delete those that you no longer need. list_{kind} shows them."
                raise ToolError(message, code="resource_exhausted", suggestion=suggestion)
            yield
        finally:
            self._under_way[kind] -= count

    def _needs_renewal(self, box: AsyncBox) -> bool:
        """A ttl that a person chose is a limit, and is left alone."""
        info = box.info
        is_lease = not self._own_lifecycle and info.spec.lifecycle.ttl == _LEASE.total_seconds()
        if not (is_lease and self.has_made(info.labels) and info.details.expires_at):
            return False
        return info.details.expires_at - datetime.now(UTC) < _LEASE - _RENEW_AFTER


def _checked_spec(fields: dict[str, Any]) -> dict[str, Any]:
    """A fault here is the user's. Found only by create_box, it would reach a model that cannot correct it."""
    if not all(isinstance(fields.get(name, {}), dict) for name in ("lifecycle", "resources")):
        raise InvalidArgumentError("the spec's lifecycle and resources must be objects", operation="tools")
    spec = spec_from(fields)
    if unknown := spec.keys() - map(to_camel, BoxSpec.model_fields):
        raise InvalidArgumentError(f"a box's spec has no field {min(unknown)!r:.100}", operation="tools")
    return spec
