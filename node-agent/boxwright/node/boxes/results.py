"""From what a guest says of a process to a box's status. The guest is trusted with no size or range."""

import signal
from datetime import UTC, datetime
from typing import Any

from boxwright.crds.box import OUTPUT_TAIL, ExecStatus, MainStatus
from boxwright.crds.resource import now
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import ProcessInfo, Report

_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
_LATEST = 2**33


def exec_id(name: str) -> str:
    return f"exec-{name}"


def finished_exec(entry: ExecStatus, report: Report) -> ExecStatus:
    ending = report.process.exit
    return entry.replace(
        state="Finished",
        timed_out=bool(ending and ending.timed_out),
        stdout=text(report.stdout),
        stderr=text(report.stderr),
        truncated=report.truncated,
        **_outcome(report.process),
    )


def unstarted_exec(entry: ExecStatus, error: GuestError) -> ExecStatus:
    return entry.replace(state="Finished", **_refusal(error))


def main_status(process: ProcessInfo) -> MainStatus:
    return MainStatus(running=process.exit is None, restarts=_small(process.restarts), **_outcome(process))


def unstarted_main(error: GuestError) -> MainStatus:
    return MainStatus(**_refusal(error))


def ending(status: ExecStatus | MainStatus) -> str:
    """How a process ended, to follow its name in a sentence."""
    if status.error:
        return f"failed: {status.error}"
    if isinstance(status, ExecStatus) and status.timed_out:
        return "timed out"
    return f"was ended by {status.signal}" if status.signal else f"exited with code {status.exit_code}"


def text(untrusted: str) -> str:
    return untrusted[-OUTPUT_TAIL:].encode(errors="replace").decode()


def _outcome(process: ProcessInfo) -> dict[str, Any]:
    fields: dict[str, Any] = {"started_at": _time(process.started)}
    if end := process.exit:
        fields["finished_at"] = _time(end.time)
        fields["exit_code"] = None if end.code is None else _small(end.code)
        fields["signal"] = None if end.signal is None else _SIGNAL_NAMES.get(end.signal, f"SIG{end.signal}")
    return fields


def _refusal(error: GuestError) -> dict[str, Any]:
    code = 127 if error.code == errors.NO_SUCH_PROGRAM else 126  # As a shell has it.
    return {"exit_code": code, "error": text(str(error)), "finished_at": now()}


def _small(number: int) -> int:
    return min(max(number, 0), 2**31 - 1)


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), _LATEST), UTC)
