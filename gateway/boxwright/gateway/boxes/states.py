"""What a box's spec and status mean for a request. No I/O."""

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.lifecycle import EXPIRED
from boxwright.crds.resource import READY, STALLED
from boxwright.crds.storage import FROZEN, MOVING, NODE_LOST
from boxwright.crds.warmth import TAKING_SPARE
from boxwright.gateway.failures import stalled


def is_current(box: Box) -> bool:
    return box.status.observed_generation >= box.metadata.generation


def has_settled(box: Box) -> bool:
    return is_current(box) and (box.status.holds(READY) or box.status.holds(STALLED))


def is_about_to_run(box: Box) -> bool:
    """Whether it was just placed, and its node has yet to report."""
    return box.status.reason in (TAKING_SPARE, "Placed") and box.spec.state == "Running"


def is_stopping(box: Box) -> bool:
    return box.spec.state == "Stopped" or box.deleting or box.status.reason == "Stopping"


def has_ended(box: Box) -> bool:
    return is_current(box) and box.status.phase in ("Stopped", "Failed")


def has_expired(box: Box) -> bool:
    return is_current(box) and box.status.reason == EXPIRED


def is_kept_paused(box: Box) -> bool:
    """Whether it is paused, or about to be, in a way that no request ends."""
    return box.spec.state == "Paused" or (box.status.phase == "Paused" and has_expired(box))


def is_open(box: Box) -> bool:
    """Whether a request may go to its node, which wakes a box that dozes."""
    is_up = (box.status.phase == "Running" and box.status.reason not in (NODE_LOST, MOVING, FROZEN)) or box.is_dozing
    return is_up and is_current(box) and box.spec.state == "Running" and not is_stopping(box)


def is_shut(box: Box) -> bool:
    """Whether it will not come to run by itself."""
    at_rest = is_current(box) and (box.status.holds(STALLED) or box.status.phase == "Stopped")
    return at_rest or is_kept_paused(box) or box.deleting or box.spec.state == "Stopped"


def not_running(box: Box) -> ApiError:
    expired = ", since its ttl has run out" if has_expired(box) else ""
    if is_kept_paused(box) and not has_ended(box):
        return ApiError(Reason.BOX_PAUSED, f"the box {box.name} is paused{expired}")
    return ApiError(Reason.BOX_STOPPED, f"the box {box.name} is stopped{expired}")


def require_ready(box: Box, waited: float) -> Box:
    if not (is_current(box) and box.status.holds(READY)):
        raise unready(box, waited)
    return box


def unready(box: Box, waited: float, *, left_behind: bool = True) -> ApiError:
    if is_current(box) and (cause := box.status.condition(STALLED)) and cause.holds:
        error = stalled(f"the box {box.name}", cause, box=box.name)
    else:
        ready = box.status.condition(READY)
        why = f"{ready.reason}: {ready.message}" if ready and is_current(box) else "no controller has seen it"
        error = ApiError(Reason.TIMEOUT, f"the box {box.name} is not ready after {waited:g} s ({why})")
    error.box = box.name if left_behind else None
    return error
