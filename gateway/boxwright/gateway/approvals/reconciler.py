"""Takes each Approval from its decision to its end.

Every gateway does this. The one whose guarded write records the execution's id starts it, in that same pass. No other
pass ever does, so a crash between the write and the start loses the run and never repeats it.
"""

import asyncio
import secrets
from typing import Any

from boxwright.api.approvals import FINAL
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.approval import Approval, Phase
from boxwright.crds.box import Box
from boxwright.crds.resource import now, ready, reconciling, settle, stalled
from boxwright.gateway.approvals import running
from boxwright.gateway.auditing import Actor, acting_as, audit_box
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.guests import ANSWER_SECONDS, Guest, Guests
from boxwright.gateway.boxes.states import has_ended, is_open
from boxwright.gateway.failures import explain
from boxwright.kube import Changed, Cluster, Deleted, ReconcileQueue, watch
from boxwright.protocol import errors, messages
from boxwright.protocol.errors import GuestError

_MANAGER = "boxwright-gateway"
_WORKERS = 256
_TURN_SECONDS = 10  # A pass follows a command for this long, and then lets others have its worker.
_AGAIN_SECONDS = 1
_STARTING_SECONDS = ANSWER_SECONDS
_LONGEST_MESSAGE = 2000
_PASSING = (Reason.TIMEOUT, Reason.UNAVAILABLE, Reason.TOO_MANY_REQUESTS, Reason.BOX_PAUSED, Reason.BOX_STOPPED)


class ApprovalReconciler:
    def __init__(self, cluster: Cluster, directory: Directory, guests: Guests) -> None:
        self._cluster = cluster
        self._directory = directory
        self._guests = guests
        self._open: dict[str, Approval] = {}  # By uid.
        self._queue = ReconcileQueue(self._reconcile, concurrency=_WORKERS)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            with self._directory.listening(self._box_changed):
                async for event in watch(self._cluster, Approval):
                    if isinstance(event, Changed) and event.obj.status.phase not in FINAL:
                        self._open[event.obj.uid] = event.obj
                        self._queue.add(event.obj.uid)
                    elif isinstance(event, Changed | Deleted):
                        self._open.pop(event.obj.uid, None)

    def _box_changed(self, before: Box | None, after: Box | None) -> None:
        box = after or before
        if box and not (before and after and _standing(before) == _standing(after)):
            for uid, approval in self._open.items():
                if approval.spec.box_ref.name == box.name and approval.namespace == box.namespace:
                    self._queue.add(uid)

    async def _reconcile(self, uid: str) -> float | None:
        if not (approval := self._open.get(uid)):
            return None
        name, box_uid = approval.spec.box_ref.name, approval.status.box_uid
        box = self._directory.seen(approval.namespace, name)
        if not box or box.uid != box_uid:  # The directory may be behind.
            box = await self._cluster.get(Box, name, approval.namespace)
        if box_uid and (not box or box.uid != box_uid):
            await self._report(approval, "Failed", "BoxDeleted", f"the box {name} was deleted")
            return None
        if box and approval.status.execution_id:
            return await self._follow(approval, box)
        return await self._hold(approval, box)

    async def _hold(self, approval: Approval, box: Box | None) -> float | None:
        decision, remaining = approval.spec.decision, (approval.expires_at - now()).total_seconds()
        box_uid = box.uid if box else None
        if decision and decision.verdict == "Rejected":
            why = f"{decision.by} rejected it{decision.reason and ': '}{decision.reason}"
            await self._report(approval, "Rejected", "Rejected", why)
        elif approval.deleting:  # A finalizer keeps the object.
            await self._report(approval, "Failed", "Withdrawn", "it was deleted before it started")
            return None
        elif remaining <= 0:
            why = "the box did not run in time" if decision else "nobody decided in time"
            await self._report(approval, "Expired", "Expired", why)
        elif not decision:
            await self._report(approval, "Pending", "AwaitingDecision", "it waits for a decision", box_uid=box_uid)
        elif box and is_open(box) and await _answers(guest := self._guests.of(box)):
            with acting_as(Actor(decision.by, "approval")):
                return await self._start(approval, box, guest)
        else:
            await self._report(approval, "Approved", "AwaitingBox", "it waits for the box to run", box_uid=box_uid)
            return min(remaining, _TURN_SECONDS)
        return remaining if remaining > 0 else None

    async def _start(self, approval: Approval, box: Box, guest: Guest) -> float | None:
        id, moment = secrets.token_hex(12), now()
        if moment >= approval.expires_at:  # Waking the box took that long.
            return 0
        claim: dict[str, Any] = {"box_uid": box.uid, "execution_id": id, "started_at": moment}
        if not (claimed := await self._report(approval, "Running", "Running", "it was approved", **claim)):
            return None
        audit_box("approve", box, approval=approval.name, requested_by=approval.spec.requested_by, execution=id)
        try:
            async with asyncio.timeout(_STARTING_SECONDS):
                await running.start(guest, approval.spec, id)
        except (ApiError, GuestError, ValueError) as error:
            if not _is_passing(error):  # Otherwise it may have started, which the next pass finds out.
                why = str(error if isinstance(error, ValueError) else explain(error))
                await self._report(claimed, "Failed", "NotStarted", why, guard=False)
        return _AGAIN_SECONDS

    async def _follow(self, approval: Approval, box: Box) -> float | None:
        id, started_at = approval.status.execution_id, approval.status.started_at
        assert id
        assert started_at
        lost = "the box has no record of the command, which may have run and is not started again"
        if not is_open(box):
            if has_ended(box):
                await self._report(approval, "Failed", "Lost", lost)
            return None
        guest = self._guests.of(box)
        try:
            report = await guest.call(messages.Wait(id=id), seconds=_TURN_SECONDS)
            async with asyncio.timeout(ANSWER_SECONDS):
                result = await running.outcome(guest, approval.spec, report)
        except (ApiError, GuestError) as error:
            if isinstance(error, GuestError) and error.code == errors.NO_SUCH_PROCESS:
                restarted = box.status.started_at and box.status.started_at > started_at
                if not restarted and (now() - started_at).total_seconds() < 2 * _STARTING_SECONDS:
                    return _AGAIN_SECONDS  # Another gateway may be starting it.
                await self._report(approval, "Failed", "Lost", lost)
            elif _is_passing(error):
                return 0 if explain(error).reason is Reason.TIMEOUT else _AGAIN_SECONDS
            else:
                await self._report(approval, "Failed", "NoResult", str(explain(error)))
        else:
            await self._report(approval, "Completed", "Completed", f"it exited with {result.exit_code}", result=result)
        return None

    async def _report(
        self, approval: Approval, phase: Phase, reason: str, message: str, *, guard: bool = True, **fields: object
    ) -> Approval | None:
        state = ready if phase == "Completed" else stalled if phase in FINAL else reconciling
        before, generation = approval.status, approval.metadata.generation
        status = before.replace(
            phase=phase,
            expires_at=approval.expires_at,
            observed_generation=generation,
            conditions=settle(state(reason, message[:_LONGEST_MESSAGE]), before.conditions, generation),
            **fields,
        )
        if status == before:
            return approval
        return await self._cluster.apply_status(approval, status, manager=_MANAGER, guard=guard)


def _standing(box: Box) -> tuple[str, bool, bool]:
    return box.uid, is_open(box), has_ended(box)


def _is_passing(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.reason in _PASSING


async def _answers(guest: Guest) -> bool:
    """Wakes the box, so that the one attempt at a start is not spent on that."""
    try:
        await guest.call(messages.Ping(), seconds=ANSWER_SECONDS)
    except (ApiError, GuestError):
        return False
    return True
