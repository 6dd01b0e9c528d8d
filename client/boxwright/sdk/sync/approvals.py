# Generated from aio/approvals.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""Commands and code that are held until a person approves."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from boxwright.api import limits, routes
from boxwright.api.approvals import FINAL, ApprovalInfo, ApprovalList
from boxwright.api.cells import ContextInfo
from boxwright.sdk.errors import NotFoundError, WaitTimeoutError
from boxwright.sdk.requests import Deadline, Request
from boxwright.sdk.specs import selector_from
from boxwright.sdk.sync.session import Session

_TURN_SECONDS = 30  # Of one request. A proxy may cut a longer silence.


class Approval:
    """It stands for the one that `info` shows, and never for a later one of that name."""

    def __init__(self, session: Session, info: ApprovalInfo) -> None:
        self.info = info
        self.name = info.name
        self._session = session
        self._parts = {"approval": info.name}

    def __repr__(self) -> str:
        return f"<Approval {self.name} {self.info.phase}>"

    def refresh(self) -> ApprovalInfo:
        return self._read(0)

    def wait(self, timeout: float | None = None) -> ApprovalInfo:
        """Wait until it is Completed, with a `result`, or Rejected, Expired or Failed."""
        deadline = Deadline(timeout)
        self.refresh()
        while self.info.phase not in FINAL:
            if deadline.passed:
                message = f"the approval {self.name} is still {self.info.phase.lower()} after {timeout:g} s"
                raise WaitTimeoutError(message, operation=routes.GET_APPROVAL.operation)
            self._read(deadline.remaining(_TURN_SECONDS))
        return self.info

    def approve(self, reason: str = "") -> Self:
        """Let it run. This needs the verb `approve`, and the right to run commands in the box."""
        return self._decide("Approved", reason)

    def reject(self, reason: str = "") -> Self:
        return self._decide("Rejected", reason)

    def delete(self) -> None:
        """Withdraw it, or drop its record. What has started carries on."""
        with suppress(NotFoundError):
            self.refresh()
            self._session.call(Request(routes.DELETE_APPROVAL, self._parts))

    def _read(self, wait: float | None) -> ApprovalInfo:
        request = Request(routes.GET_APPROVAL, self._parts, {"wait": wait})
        info = self._session.get(request, ApprovalInfo)
        if info.uid != self.info.uid:
            message = f"the approval {self.name} was deleted, and another has its name"
            raise NotFoundError(message, operation=request.operation)
        self.info = info
        return info

    def _decide(self, verdict: str, reason: str) -> Self:
        body = {"verdict": verdict, "uid": self.info.uid, "reason": reason}
        self.info = self._session.get(Request(routes.DECIDE_APPROVAL, self._parts, body=body), ApprovalInfo)
        return self


class Approvals:
    def __init__(self, session: Session) -> None:
        self._session = session

    def get(self, name: str) -> Approval:
        request = Request(routes.GET_APPROVAL, {"approval": name})
        return Approval(self._session, self._session.get(request, ApprovalInfo))

    def list(self, labels: str | Mapping[str, str] = "", *, pending: bool = False) -> list[Approval]:
        """Oldest first. With `pending`, only those that wait for a decision."""
        query = {"labels": selector_from(labels), "pageSize": limits.PAGE_SIZE}
        pages = self._session.pages(Request(routes.LIST_APPROVALS, query=query), ApprovalList)
        found = [info for page in pages for info in page.approvals if not pending or info.phase == "Pending"]
        return [Approval(self._session, info) for info in sorted(found, key=lambda info: info.created_at)]


class Holding:
    """The part of a box that asks before it runs."""

    _session: Session
    _address: str

    def request_approval(
        self,
        command: str | Sequence[str] | None = None,
        *,
        message: str,
        context: Mapping[str, str] | None = None,
        code: str | None = None,
        code_context: ContextInfo | str | None = None,
        cwd: str | None = None,
        user: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        expires_after: float | None = None,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Approval:
        """Hold a command as for `exec`, or `code` as for `run_code`. The cluster runs it once someone approves.

        `code_context` is a language or a context. `timeout` and `expires_after` are an hour unless set.
        """
        body = {
            "name": name,
            "labels": dict(labels or {}),
            "message": message,
            "context": dict(context or {}),
            "command": command if command is None or isinstance(command, str) else list(command),
            "code": code,
            "code_context": code_context.id if isinstance(code_context, ContextInfo) else code_context,
            "env": dict(env or {}),
            "user": user,
            "working_dir": cwd,
            "timeout_seconds": timeout,
            "expires_after_seconds": expires_after,
        }
        request = Request(routes.REQUEST_APPROVAL, {"box": self._address}, body=body)
        return Approval(self._session, self._session.get(request, ApprovalInfo))
