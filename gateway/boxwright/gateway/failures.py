"""From what goes wrong underneath to what a caller is told."""

import logging
import re

from boxwright import kube
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.build import BUILD_FAILED, CONTEXT_MISSING
from boxwright.crds.resource import Condition
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError

log = logging.getLogger(__name__)

_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")

_BY_STATUS = {
    400: Reason.INVALID_ARGUMENT,
    403: Reason.PERMISSION_DENIED,
    404: Reason.NOT_FOUND,
    409: Reason.ALREADY_EXISTS,
    410: Reason.INVALID_ARGUMENT,
    413: Reason.TOO_LARGE,
    422: Reason.INVALID_ARGUMENT,
}
_BY_GUEST_CODE = {
    errors.INVALID: Reason.INVALID_ARGUMENT,
    errors.NO_SUCH_FOLDER: Reason.FOLDER_NOT_FOUND,
    errors.NO_SUCH_PROCESS: Reason.EXECUTION_NOT_FOUND,
    errors.NO_SUCH_PROGRAM: Reason.PROGRAM_NOT_FOUND,
    errors.NOT_EXECUTABLE: Reason.NOT_EXECUTABLE,
    errors.PORT_CLOSED: Reason.PORT_CLOSED,
    errors.TIMED_OUT: Reason.TIMEOUT,
    errors.UNKNOWN_USER: Reason.UNKNOWN_USER,
    "E2BIG": Reason.TOO_LARGE,
    "EAGAIN": Reason.NO_ROOM,
    "EEXIST": Reason.FILE_EXISTS,
    "EMFILE": Reason.NO_ROOM,
    "ENOENT": Reason.FILE_NOT_FOUND,
    "ENOMEM": Reason.NO_ROOM,
    "ENOSPC": Reason.NO_ROOM,
    "EPIPE": Reason.STDIN_CLOSED,
    "ESRCH": Reason.INVALID_STATE,
}


def explain(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case GuestError():
            default = Reason.FILE_ERROR if error.code.startswith("E") else Reason.GUEST_FAULT
            return ApiError(_BY_GUEST_CODE.get(error.code, default), text(str(error)))
        case kube.ApiError(status=403) if "exceeded quota" in str(error):
            return ApiError(Reason.NO_ROOM, str(error))
        case kube.ApiError() if error.status in _BY_STATUS:
            return ApiError(_BY_STATUS[error.status], str(error))
        case kube.KubeError():
            log.warning("A call to the API server failed: %s", error)
            return ApiError(Reason.UNAVAILABLE, "the Kubernetes API server is not available")
    log.error("Unexpected error", exc_info=error)
    return ApiError(Reason.INTERNAL, "the gateway failed unexpectedly")


def stalled(subject: str, condition: Condition, *, box: str | None = None) -> ApiError:
    about_image = any(word in condition.reason for word in ("Image", "Registry", "Architecture"))
    reason = Reason.IMAGE_PULL_FAILED if about_image or not box else Reason.BOX_FAILED
    if condition.reason in (BUILD_FAILED, CONTEXT_MISSING, "InvalidDockerfile", "PushNotAllowed"):
        reason = Reason.BUILD_FAILED
    if condition.reason == "SnapshotNotFound":
        reason = Reason.SNAPSHOT_NOT_FOUND
    if condition.reason == "VolumeNotFound":
        reason = Reason.VOLUME_NOT_FOUND
    return ApiError(reason, f"{subject} is stalled ({condition.reason}): {condition.message}", box=box)


def unsupported(what: str, hint: str = "") -> ApiError:
    return ApiError(Reason.UNSUPPORTED, text(f"Boxwright does not support {what}{hint and ': '}{hint}"))


def text(raw: str) -> str:
    """JSON cannot carry the lone surrogates that stand for bytes which are not UTF-8."""
    return raw if raw.isascii() else raw.encode(errors="replace").decode()


def is_name(name: str) -> bool:
    """Whether a Kubernetes object could have this name. No other text may go into a path for the API server."""
    return _NAME.fullmatch(name) is not None
