"""Routes about approvals."""

from boxwright.api import approvals as api
from boxwright.api import routes
from boxwright.crds.approval import Approval
from boxwright.crds.resource import READY, now
from boxwright.gateway.rest.call import Call, handles


@handles(routes.REQUEST_APPROVAL)
async def request(call: Call) -> api.ApprovalInfo:
    wanted = await call.body(api.RequestApproval)
    return describe(await call.services.approvals.request(call.caller, call.namespace, call.parts["box"], wanted))


@handles(routes.LIST_APPROVALS)
async def list_approvals(call: Call) -> api.ApprovalList:
    found, token = await call.services.approvals.list(call.caller, call.namespace, call.query(api.ListApprovals))
    return api.ApprovalList(approvals=[describe(each) for each in found], next_page_token=token)


@handles(routes.GET_APPROVAL)
async def get(call: Call) -> api.ApprovalInfo:
    wait = call.query(api.GetApproval).wait
    return describe(await call.services.approvals.get(call.caller, call.namespace, call.parts["approval"], wait))


@handles(routes.DECIDE_APPROVAL)
async def decide(call: Call) -> api.ApprovalInfo:
    wanted = await call.body(api.Decide)
    return describe(await call.services.approvals.decide(call.caller, call.namespace, call.parts["approval"], wanted))


@handles(routes.DELETE_APPROVAL)
async def delete(call: Call) -> None:
    await call.services.approvals.delete(call.caller, call.namespace, call.parts["approval"])


def describe(approval: Approval) -> api.ApprovalInfo:
    spec, status = approval.spec, approval.status
    ready = status.condition(READY)
    return api.ApprovalInfo(
        name=approval.name,
        namespace=approval.namespace,
        uid=approval.uid,
        labels=approval.metadata.labels,
        box=spec.box_ref.name,
        phase=approval.phase,
        detail=ready.message if ready and status.phase == approval.phase else "",
        message=spec.message,
        context=spec.context,
        requested_by=spec.requested_by,
        command=spec.command,
        code=spec.code,
        env=spec.env,
        user=spec.user,
        working_dir=spec.working_dir,
        timeout_seconds=spec.timeout_seconds,
        created_at=approval.metadata.creation_timestamp or now(),
        expires_at=approval.expires_at,
        decision=spec.decision,
        execution_id=status.execution_id,
        result=status.result,
    )
