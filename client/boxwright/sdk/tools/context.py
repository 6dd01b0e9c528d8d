"""What a tool works with, and the one place that decides which boxes and snapshots a model may use."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from boxwright.api.snapshots import SnapshotInfo
from boxwright.api.tools import DEFAULT_SCOPE, Policy
from boxwright.sdk.aio.box import AsyncBox
from boxwright.sdk.aio.client import AsyncClient
from boxwright.sdk.errors import BoxNotFoundError, InvalidArgumentError, PermissionDeniedError
from boxwright.sdk.specs import spec_from
from boxwright.sdk.tools.results import ToolError

SCOPE_LABEL = "boxwright.dev/tools"

# For the boxes of an agent that has crashed. One that only waits pauses. One that spins never would, so the ttl stops
# it, unless a tool renews that first. A day after either, it is deleted.
_LEASE = timedelta(days=1)
_RENEW_AFTER = timedelta(hours=1)
_LIFECYCLE = spec_from({"idle_timeout": "10m", "ttl": _LEASE, "remove_after": _LEASE})["lifecycle"]


class Context:
    def __init__(self, client: AsyncClient, policy: Policy) -> None:
        self.client = client
        self.policy = policy
        self.labels = {SCOPE_LABEL: policy.scope or DEFAULT_SCOPE}
        if not all(isinstance(policy.spec.get(name, {}), dict) for name in ("lifecycle", "resources")):
            raise InvalidArgumentError("the spec's lifecycle and resources must be objects", operation="tools")
        self.spec = spec_from(policy.spec)
        self._own_lifecycle: dict[str, Any] = self.spec.pop("lifecycle", {})
        self._under_way: Counter[str] = Counter()

    @property
    def lifecycle(self) -> dict[str, Any]:
        return {**_LIFECYCLE, **self._own_lifecycle}

    async def box(self, name: str) -> AsyncBox:
        """Tools reach boxes only through this."""
        box = await self.client.boxes.get(name)
        if box.name not in self.policy.boxes:
            suggestion = "Use one from list_boxes, or create_box. The user can lend this one with the option `boxes`."
            self.require_own("box", name, box.info.labels, suggestion)
        if self._needs_renewal(box):
            with suppress(PermissionDeniedError):
                await box.set_ttl(_LEASE)
        return box

    async def boxes(self) -> list[AsyncBox]:
        found = {box.name: box for box in await self.client.boxes.list("" if self.policy.all_boxes else self.labels)}
        for name in self.policy.boxes:
            with suppress(BoxNotFoundError):
                found[name] = await self.client.boxes.get(name)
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

    def require_own(self, kind: str, name: str, labels: dict[str, str], suggestion: str) -> None:
        if not (self.policy.all_boxes or self.labels.items() <= labels.items()):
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
        is_lease = "ttl" not in self._own_lifecycle and info.spec.lifecycle.ttl == _LEASE.total_seconds()
        if not (is_lease and self.labels.items() <= info.labels.items() and info.details.expires_at):
            return False
        return info.details.expires_at - datetime.now(UTC) < _LEASE - _RENEW_AFTER
