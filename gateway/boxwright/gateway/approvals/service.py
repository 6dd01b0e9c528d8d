"""Requesting, finding and deciding approvals, each with the right that it takes."""

from boxwright.api.approvals import FINAL, Decide, ListApprovals, RequestApproval
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.approval import Approval
from boxwright.crds.resource import now
from boxwright.crds.units import format_duration
from boxwright.gateway.access.authorization import Right, may_exec
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.commands import SHELL
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.failures import is_name
from boxwright.gateway.paging import list_page
from boxwright.gateway.waiting import wait_for
from boxwright.kube import Cluster


class Approvals:
    def __init__(self, cluster: Cluster, directory: Directory) -> None:
        self._cluster = cluster
        self._directory = directory

    async def request(self, caller: Caller, namespace: str, name_or_id: str, wanted: RequestApproval) -> Approval:
        """It takes no right to the box."""
        writer = await caller.writer(Right("create", Approval.plural, namespace))
        if not (box := await self._directory.fetch(namespace, name_or_id)):
            raise ApiError(Reason.BOX_NOT_FOUND, f"there is no box {name_or_id!r} in the namespace {namespace}")
        metadata = wanted.model_dump(include={"name", "labels"}, exclude_none=True)
        metadata |= {"generateName": f"{box.name[:50].rstrip('.-')}-", "ownerReferences": [box.as_owner()]}
        spec = {
            **wanted.model_dump(include={"message", "context", "env", "user"}),
            "boxRef": {"name": box.name},
            "command": [SHELL, "-c", wanted.command] if isinstance(wanted.command, str) else wanted.command,
            "code": None if wanted.code is None else {"source": wanted.code, "context": wanted.code_context},
            "workingDir": wanted.working_dir,
            "timeout": wanted.timeout_seconds and format_duration(wanted.timeout_seconds),
            "expiresAfter": wanted.expires_after_seconds and format_duration(wanted.expires_after_seconds),
            "requestedBy": caller.username,
        }
        present = {name: value for name, value in spec.items() if value is not None}
        return await writer.create(Approval, namespace, {"metadata": metadata, "spec": present})

    async def get(self, caller: Caller, namespace: str, name: str, wait: float = 0) -> Approval:
        approval = await self._find(caller, Right("get", Approval.plural, namespace, name))
        if not wait or approval.phase in FINAL:
            return approval
        if not (found := await wait_for(self._cluster, approval, lambda seen: seen.phase in FINAL, wait)):
            raise ApiError(Reason.NOT_FOUND, f"the approval {name} was deleted")
        return found

    async def list(self, caller: Caller, namespace: str, query: ListApprovals) -> tuple[list[Approval], str | None]:
        await caller.require(Right("list", Approval.plural, namespace))
        return await list_page(self._cluster, Approval, namespace, query.labels, query.page_size, query.page_token)

    async def decide(self, caller: Caller, namespace: str, name: str, wanted: Decide) -> Approval:
        approval = await self._find(caller, Right("approve", Approval.plural, namespace, name))
        if approves := wanted.verdict == "Approved":
            await caller.require(may_exec(namespace, approval.spec.box_ref.name))
        writer = await caller.writer(Right("patch", Approval.plural, namespace, name), may_exec=approves)
        decision = wanted.model_dump() | {"by": caller.username}
        if wanted.uid != approval.uid:
            raise ApiError(Reason.INVALID_STATE, f"the approval {name} is not the one that was read: its uid differs")
        if earlier := approval.spec.decision:
            if earlier.to_json() == decision:
                return approval
            raise ApiError(Reason.INVALID_STATE, f"{earlier.by} has {earlier.verdict.lower()} {name} already")
        if approval.phase != "Pending" or now() >= approval.expires_at:
            ending = "failed" if approval.phase == "Failed" else "expired"
            raise ApiError(Reason.INVALID_STATE, f"the approval {name} has {ending}")
        return await writer.patch(approval, {"spec": {"decision": decision}})

    async def delete(self, caller: Caller, namespace: str, name: str) -> None:
        right = Right("delete", Approval.plural, namespace, name)
        await (await caller.writer(right)).delete(await self._find(caller, right))

    async def _find(self, caller: Caller, right: Right) -> Approval:
        await caller.require(right)
        name, namespace = right.name, right.namespace
        if not (is_name(name) and (approval := await self._cluster.get(Approval, name, namespace))):
            raise ApiError(Reason.NOT_FOUND, f"there is no approval {name!r} in the namespace {namespace}")
        return approval
