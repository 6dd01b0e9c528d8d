"""The Approval resource."""

from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.resource import Column, Duration, Model, NameRef, Resource, Status, now
from boxwright.crds.schema import Rule, exactly_one, immutable, set_once
from boxwright.crds.workload import AbsolutePath, Argument, User

Verdict = Literal["Approved", "Rejected"]
Phase = Literal["Pending", "Approved", "Running", "Completed", "Rejected", "Expired", "Failed"]

_Text = Annotated[str, Field(max_length=16384)]
_Username = Annotated[str, Field(min_length=1, max_length=1024)]
_Variables = Annotated[
    dict[str, Argument],
    Field(max_length=64),
    Rule("self.all(name, name != '' && !name.contains('='))", "a variable's name is not empty and has no ="),
]
_LONGEST = timedelta(days=30)
_FIXED = "what is held cannot change; create another Approval"


class Code(Model):
    source: str = Field(min_length=1, max_length=512 * 1024, description="The cell's text.")
    context: str = Field(
        "python",
        max_length=128,
        pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*$",
        description="An interpreter context's id. Each language has one of its name.",
    )


class Decision(Model):
    verdict: Verdict = Field(description="Either needs the verb `approve`. Approving also needs `boxes/exec`.")
    uid: str = Field(max_length=64, description="The `metadata.uid` of the Approval as it was read.")
    by: _Username = Field(description="Whoever writes this, as `kubectl auth whoami` gives it.")
    reason: _Text = Field("", description="For the requester.")


class ApprovalSpec(Model):
    rules = (
        exactly_one("command", "code"),
        Rule("!has(self.code) || !has(self.user) && !has(self.workingDir)", "code takes neither user nor workingDir"),
        *(
            immutable(field, _FIXED)
            for field in ("boxRef", "command", "code", "env", "user", "workingDir", "timeout", "expiresAfter")
        ),
        *(immutable(field, _FIXED) for field in ("message", "context", "requestedBy")),
        set_once("decision"),
    )

    box_ref: NameRef = Field(description="The box to run in. A later one of that name will not do.")
    command: Annotated[list[Argument], Field(min_length=1, max_length=256)] | None = Field(
        None, description="The program and its arguments. No shell is involved, and stdin is empty."
    )
    code: Code | None = Field(None, description="In its place, a cell for the box's interpreter.")
    env: _Variables = Field(default_factory=dict, description="Variables on top of the box's, by name.")
    user: User | None = Field(None, description="Who runs the command, if not the box's user.")
    working_dir: AbsolutePath | None = Field(None, description="Where it runs, if not in the box's `workingDir`.")
    timeout: Duration = Field("1h", validate_default=True, description="Ends it after this long, or 30 days.")
    expires_after: Duration = Field(
        "1h",
        validate_default=True,
        description="Unless it has started this long after its creation, or 30 days, it never will.",
    )
    message: _Text = Field(min_length=1, description="What the approver is asked, and why.")
    context: dict[str, _Text] = Field(default_factory=dict, max_length=64, description="More for the approver to read.")
    requested_by: _Username | None = Field(None, description="If set, the creator's user name. The gateway sets it.")
    decision: Decision | None = Field(None, description="Added later, once. Nothing runs without it.")

    @property
    def timeout_seconds(self) -> float:
        return min(self.timeout, _LONGEST.total_seconds())


class Outcome(Model):
    exit_code: int = Field(description="After a signal, 128 plus its number. For code, 1 if it raised and otherwise 0.")
    timed_out: bool = Field(False, description="Whether `timeout` ended it.")
    stdout: str = Field("", description="The last 4 KiB. For code, also its results as text.")
    stderr: str = Field("", description="The last 4 KiB. For code, also its traceback.")
    truncated: bool = Field(False, description="Whether there was more.")


class ApprovalStatus(Status):
    rules = (set_once("boxUid"), set_once("executionId"))

    phase: Phase | None = Field(None, description="Completed, Rejected, Expired and Failed are final.")
    box_uid: str | None = Field(None, max_length=64, description="The uid of the box that it is for.")
    expires_at: datetime | None = Field(None, description="When `expiresAfter` runs out.")
    execution_id: str | None = Field(None, max_length=64, description="Its id in the box, recorded before it starts.")
    started_at: datetime | None = Field(None, description="When that was.")
    result: Outcome | None = Field(None, description="Once it is Completed.")


class Approval(Resource):
    """An Approval holds a command or code until someone with the right to do so approves it, and then runs it once."""

    kind = "Approval"
    plural = "approvals"
    selectable = (".spec.boxRef.name", ".status.phase")
    columns = (
        Column("Box", ".spec.boxRef.name"),
        Column("Phase", ".status.phase"),
        Column("Exit", ".status.result.exitCode", "integer"),
        Column("Message", ".spec.message"),
        Column("Requester", ".spec.requestedBy", wide=True),
        Column("Decider", ".spec.decision.by", wide=True),
    )

    spec: ApprovalSpec = Field(description="What is held, and the decision.")
    status: ApprovalStatus = Field(default_factory=ApprovalStatus, description="What came of it.")

    @property
    def expires_at(self) -> datetime:
        patience = timedelta(seconds=min(self.spec.expires_after, _LONGEST.total_seconds()))
        return (self.metadata.creation_timestamp or now()) + patience

    @property
    def phase(self) -> Phase:
        """With a decision that the status has yet to show."""
        phase = self.status.phase or "Pending"
        return self.spec.decision.verdict if phase == "Pending" and self.spec.decision else phase
