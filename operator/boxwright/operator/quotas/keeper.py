"""Gives boxes their allowances."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from boxwright.crds.box import Box
from boxwright.crds.quota import Allowance, ResourceQuota, ResourceQuotaStatus, Share
from boxwright.crds.resource import Key, Model
from boxwright.kube import Cluster, ConflictError, ReconcileQueue
from boxwright.operator.quotas.caps import Cap, amounts, caps_of, refusal, share_held, show, used_of
from boxwright.operator.view import View

_MANAGER = "boxwright-quota"  # Of its own, so that no other write of the operator's drops an allowance.
_REPORT_SECONDS = 1.0


class _Granted(Model):
    allowance: Allowance | None


@dataclass
class _Account:
    """Of one capped namespace, by the names of its boxes."""

    caps: list[Cap]
    held: dict[str, Counter[str]] = field(default_factory=dict)
    all_held: Counter[str] = field(default_factory=Counter)
    promised: dict[str, Counter[str]] = field(default_factory=dict)  # By writes whose outcome is not known yet.
    waiting: dict[str, Callable[[Key], None]] = field(default_factory=dict)  # Longest wait first.

    def used(self, *, without: str = "") -> Counter[str]:
        total = self.all_held - self.held.get(without, Counter())
        for name in self.promised.keys() - {without}:
            total.update(self.promised[name] - self.held.get(name, Counter()))
        return total


class Quotas:
    def __init__(self, cluster: Cluster, view: View) -> None:
        self._cluster = cluster
        self._view = view
        self._accounts: dict[str, _Account] = {}
        self._placed: ReconcileQueue[Key] = ReconcileQueue(self._follow_claim)
        self._reports: ReconcileQueue[str] = ReconcileQueue(self._report_use)
        view.boxes.subscribe(self._box_changed)
        view.quotas.subscribe(self._quota_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._placed.run())
            tasks.create_task(self._reports.run())

    async def admit(self, box: Box, on_room: Callable[[Key], None]) -> Box:
        """Before its placement: the box with its allowance, if it needs one. After a refusal, `on_room` is called."""
        if box.namespace not in self._accounts:
            return box.replace(status=box.status.replace(allowance=None)) if box.status.allowance else box
        return await self._settle(box, Share() if box.spec.state == "Stopped" else Share.of(box.spec.shape), on_room)

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        quota = new or old
        assert quota
        namespace = quota.namespace
        caps = [cap for each in self._view.quotas.in_namespace(namespace) for cap in caps_of(each)]
        account = self._accounts.get(namespace) or _Account([])
        if caps:
            self._reports.add(namespace)
        if caps == account.caps:
            return
        account.caps, self._accounts[namespace] = caps, account
        self._offer_room(namespace)
        if not caps:
            del self._accounts[namespace]
        for box in self._view.boxes.in_namespace(namespace):
            self._box_changed(None, box)

    def _box_changed(self, old: Box | None, new: Box | None) -> None:
        box = new or old
        assert box
        account = self._accounts.get(box.namespace)
        if not (account or box.status.allowance):
            return
        if new and not (old and (old.status.claim, old.status.node_name) == (new.status.claim, new.status.node_name)):
            self._placed.add(new.key)
        if not account:
            return
        before = account.held.pop(box.name, Counter())
        if after := +amounts(share_held(new)) if new else Counter[str]():
            account.held[box.name] = after
        account.all_held = account.all_held - before + after
        if not new:
            account.waiting.pop(box.name, None)
            before |= account.promised.pop(box.name, Counter())
        if before != after:
            self._reports.add(box.namespace)
        if before - after:
            self._offer_room(box.namespace)

    def _offer_room(self, namespace: str) -> None:
        for name, on_room in self._accounts[namespace].waiting.items():
            on_room(Key(namespace, name))

    async def _follow_claim(self, key: Key) -> None:
        box = self._view.boxes.get(key)
        if not box or not box.status.node_name:
            return
        if key.namespace in self._accounts:
            await self._settle(box, Share.of(box.status.claim or share_held(box)), self._placed.add)
        else:
            await self._write(box, None)

    async def _settle(self, box: Box, wanted: Share, on_room: Callable[[Key], None]) -> Box:
        """All or nothing, or two boxes that each hold half of what they need would wait for each other."""
        account, name = self._accounts[box.namespace], box.name
        why_not = None if share_held(box).covers(wanted) else refusal(account.caps, account.used(without=name), wanted)
        allowance = Allowance(refusal=why_not) if why_not else Allowance.of(wanted)
        if why_not:
            account.waiting[name] = on_room
        else:
            account.waiting.pop(name, None)
        earlier = account.promised.get(name, Counter())
        account.promised[name] = earlier | amounts(allowance)  # Nothing was awaited, so the room is still there.
        try:
            # After a write with no answer, only another shows whether the view is current.
            box = await self._write(box, allowance, anyway=bool(earlier))
        except ConflictError:
            if not earlier:
                self._withdraw(box, account)
            raise
        self._withdraw(box, account)
        return box

    def _withdraw(self, box: Box, account: _Account) -> None:
        unused = account.promised.pop(box.name, Counter()) - account.held.get(box.name, Counter())
        if unused and box.namespace in self._accounts:
            self._offer_room(box.namespace)

    async def _write(self, box: Box, allowance: Allowance | None, *, anyway: bool = False) -> Box:
        """Guarded, so that nothing is taken back from a box that has claimed it again meanwhile."""
        if allowance == box.status.allowance and not anyway:
            return box
        written = await self._cluster.apply_status(box, _Granted(allowance=allowance), manager=_MANAGER, guard=True)
        self._view.boxes.wrote(written)
        return box.replace(metadata=written.metadata, status=written.status) if written else box

    async def _report_use(self, namespace: str) -> None:
        """For `kubectl describe quota`. Kubernetes' own controller leaves alone the names that it does not know."""
        await asyncio.sleep(_REPORT_SECONDS)
        used = self._accounts[namespace].used() if namespace in self._accounts else Counter()
        for quota in self._view.quotas.in_namespace(namespace):
            caps = caps_of(quota)
            if any(used_of(quota, cap.resource) != used[cap.resource] for cap in caps):
                status = ResourceQuotaStatus(
                    used={cap.resource: show(cap.resource, used[cap.resource]) for cap in caps}
                )
                self._view.quotas.wrote(await self._cluster.apply_status(quota, status, manager=_MANAGER))
