"""Bodies and queries about commands that are held for approval."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from boxwright.api.base import Input, Output, Page, Seconds
from boxwright.api.executions import Id, Timeout
from boxwright.crds.approval import Code, Decision, Outcome, Phase
from boxwright.crds.resource import ObjectName

FINAL = ("Completed", "Rejected", "Expired", "Failed")

_Span = Annotated[Timeout, Field(ge=0.001)]


class RequestApproval(Input):
    name: ObjectName | None = Field(None, description="Made up unless given.")
    labels: dict[str, str] = Field(default_factory=dict)
    message: str = Field(description="What the approver is asked, and why.")
    context: dict[str, str] = Field(default_factory=dict, description="More for the approver to read.")
    command: str | list[str] | None = Field(None, description="A script for `/bin/sh`, or a program and its arguments.")
    code: str | None = Field(None, description="In its place, a cell for the box's interpreter.")
    code_context: Id = Field("python", description="The cell's language, or the id of its context.")
    env: dict[str, str] = Field(default_factory=dict)
    user: str | None = None
    working_dir: str | None = None
    timeout_seconds: _Span | None = Field(None, description="Of the run. An hour unless set.")
    expires_after_seconds: _Span | None = Field(None, description="It starts by then or never. An hour unless set.")


class Decide(Input):
    verdict: Literal["Approved", "Rejected"]
    uid: str = Field(description="Of the approval as it was read, so that no later one of that name is decided.")
    reason: str = ""


class GetApproval(Input):
    wait: Seconds = Field(0, description="Seconds to wait for a final phase. If they run out, it is given as it is.")


class ListApprovals(Page):
    labels: str = Field("", description="A Kubernetes label selector.")


class ApprovalInfo(Output):
    name: str
    namespace: str
    uid: str
    labels: dict[str, str]
    box: str
    phase: Phase = Field(description=f"{', '.join(FINAL)} are final.")
    detail: str = Field(description="Why it is in that phase.")
    message: str
    context: dict[str, str]
    requested_by: str | None
    command: list[str] | None
    code: Code | None
    env: dict[str, str]
    user: str | None
    working_dir: str | None
    timeout_seconds: float
    created_at: datetime
    expires_at: datetime
    decision: Decision | None
    execution_id: str | None = Field(description="By which the box gives its whole output, once it has started.")
    result: Outcome | None


class ApprovalList(Output):
    approvals: list[ApprovalInfo]
    next_page_token: str | None = None
