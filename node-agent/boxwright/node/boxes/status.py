"""A box's status, as a function of what the node knows. No I/O happens here."""

from boxwright.crds.box import EXECS_FINISHED, RESTART_REQUIRED, Box, BoxSpec, BoxStatus, Phase
from boxwright.crds.lifecycle import EXPIRED, IDLE, VM_DIED
from boxwright.crds.resource import Condition, condition, ready, reconciling, settle, stalled
from boxwright.crds.storage import MOVING
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.readiness import name_of
from boxwright.node.boxes.record import Record
from boxwright.node.boxes.results import ending
from boxwright.node.run import Run

_APPLIED_AT_START = {
    "size or resources": "shape",
    "command": "command",
    "args": "args",
    "stdin": "stdin",
    "tty": "tty",
    "restartPolicy": "restart_policy",
    "readiness": "readiness",
    "workingDir": "working_dir",
    "user": "user",
    "env": "env",
    "imageEnv": "image_env",
    "security": "security",
    "volumes": "volumes",
}


def describe(box: Box, record: Record, problem: Problem | None, previous: BoxStatus) -> BoxStatus:
    """The node's part. The id, node and image are the operator's."""
    run = record.run
    conditions = [*_verdict(box, record, problem), _execs_finished(box, record), _restart_required(box.spec, run)]
    return BoxStatus(
        observed_generation=box.metadata.generation,
        conditions=settle(conditions, previous.conditions, box.metadata.generation),
        phase=_phase(box, record),
        vmm=run.vmm_label if run else previous.vmm,
        started_at=run.started_at if run else previous.started_at,
        expires_at=record.expiry(box.spec),
        disk_image=None if record.suits(box.status.image) or box.wants_accepted_reset else record.image,
        egress=record.egress,
        main=record.main,
        execs=list(record.execs),
    )


def _phase(box: Box, record: Record) -> Phase:
    if record.run:
        return "Running"
    if record.pause:
        return "Paused"
    if record.halt:
        return "Failed" if record.halt.reason == "Died" else "Stopped"
    return "Stopped" if box.spec.state == "Stopped" else "Pending"


def _verdict(box: Box, record: Record, problem: Problem | None) -> list[Condition]:
    if problem:
        return (stalled if problem.stalled else reconciling)(problem.reason, problem.message)
    if record.run:
        return _running(record, record.run)
    if record.pause:
        return _paused(box, record)
    if record.halt:
        message = f"{record.halt.message}; change spec.restartToken to start it again on its disk"
        return stalled(VM_DIED, message) if record.halt.reason == "Died" else ready(EXPIRED, message)
    if box.spec.state == "Stopped":
        return ready("Stopped", "stopped, with its disk kept")
    return reconciling("Starting")


def _paused(box: Box, record: Record) -> list[Condition]:
    if record.halt:
        return ready(EXPIRED, f"{record.halt.message}; change spec.lifecycle.renewToken to resume it")
    if box.spec.state == "Paused":
        return ready("Paused", "paused, with its processes and disk kept")
    if record.is_dozing(box):
        return ready(IDLE, "paused for being idle; any request wakes it")
    return reconciling(MOVING, "paused on its way to another node") if box.is_leaving else reconciling("Resuming")


def _running(record: Record, run: Run) -> list[Condition]:
    main = record.main
    if failed := next((entry for entry in record.execs if entry.name == run.halted_by), None):
        return stalled("ExecFailed", f"the exec {failed.name} {ending(failed)}")
    # An image may well name a default command that it lacks, which is no fault of the Box.
    if main and main.error and (run.spec.command or run.spec.args or run.spec.readiness):
        return stalled("MainProcessFailed", f"the main process {ending(main)}")
    if run.spec.readiness and not run.ready:
        if main and run.main_finished and main.exit_code != 0:
            message = f"the main process {ending(main)} before the box was ready"
            return stalled("MainProcessFailed", f"{message}: {run.main_stderr}" if run.main_stderr else message)
        return reconciling("WaitingForReadiness", run.not_ready or f"waiting for {name_of(run.spec.readiness)}")
    return ready("Running")


def _execs_finished(box: Box, record: Record) -> Condition:
    ended, total = sum(entry.state != "Running" for entry in record.execs), len(box.spec.execs)
    finished = ended >= total
    return condition(EXECS_FINISHED, finished, "Finished" if finished else "Waiting", f"{ended} of {total} have ended")


def _restart_required(spec: BoxSpec, run: Run | None) -> Condition:
    changed = [
        name for name, part in _APPLIED_AT_START.items() if run and getattr(spec, part) != getattr(run.spec, part)
    ]
    if not changed:
        return condition(RESTART_REQUIRED, False, "UpToDate")
    message = f"changes to {', '.join(changed)} apply at the next start; change spec.restartToken to restart now"
    return condition(RESTART_REQUIRED, True, "SpecChanged", message)
