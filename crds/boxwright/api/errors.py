"""How a request fails. `code` is the broad class, as BoxLite's clients know it, and `reason` the exact one."""

from enum import Enum
from typing import Literal

from pydantic import Field

from boxwright.api.base import Output

Code = Literal[
    "invalid_argument",
    "unsupported",
    "unauthenticated",
    "permission_denied",
    "not_found",
    "already_exists",
    "invalid_state",
    "stopped",
    "image_pull_failed",
    "execution_failed",
    "resource_exhausted",
    "upstream_unavailable",
    "timeout",
    "internal",
]

_TYPES = {
    "unauthenticated": "AuthError",
    "permission_denied": "AuthError",
    "image_pull_failed": "ImageError",
    "execution_failed": "ExecutionError",
}


class Reason(Enum):
    """On the wire, a reason is its name in lower case."""

    INVALID_ARGUMENT = "invalid_argument", 400, "Correct the request."
    UNKNOWN_USER = "invalid_argument", 400, "Name a user that the image has, or give a numeric id."
    TOO_LARGE = "invalid_argument", 413, "Send less. GET /v1/config states the limits."
    UNSUPPORTED = "unsupported", 400, "GET /v1/openapi.json lists what this gateway offers."
    UNAUTHENTICATED = "unauthenticated", 401, "Send a valid API key or ticket as a bearer token."
    PERMISSION_DENIED = "permission_denied", 403, "Ask an administrator for a Role that allows this."
    NOT_FOUND = "not_found", 404, "Check the name and the namespace."
    BOX_NOT_FOUND = "not_found", 404, "Check the name and the namespace, or create the box."
    VOLUME_NOT_FOUND = "not_found", 404, "List the volumes, and check the name and the namespace."
    SNAPSHOT_NOT_FOUND = "not_found", 404, "List the snapshots, and check the name and the namespace."
    EXECUTION_NOT_FOUND = "not_found", 404, "List the executions. A box forgets them when it stops."
    CONTEXT_NOT_FOUND = "not_found", 404, "List the contexts. A box forgets them when it stops."
    FILE_NOT_FOUND = "not_found", 404, "Check the path. A relative one counts from the box's working folder."
    ALREADY_EXISTS = "already_exists", 409, "Choose another name, or use what is there."
    FILE_EXISTS = "already_exists", 409, "Choose another path, or allow overwriting."
    INVALID_STATE = "invalid_state", 409, "Look at the present state, and try again when it has changed."
    BOX_FAILED = "invalid_state", 409, "Fix the cause. The box's conditions say more."
    FILE_ERROR = "invalid_state", 409, "Check what is at that path in the box."
    STDIN_CLOSED = "invalid_state", 409, "Start the command with stdin open, and write before it ends."
    INGRESS_DISABLED = "invalid_state", 409, "Set the box's spec.network.ingress.mode to Enabled."
    BOX_PAUSED = "invalid_state", 409, "Resume the box."
    BOX_STOPPED = "stopped", 409, "Start the box."
    IMAGE_PULL_FAILED = "image_pull_failed", 422, "Check the image's name, and the namespace's registry logins."
    BUILD_FAILED = "execution_failed", 422, "Fix the cause, and build again. `boxwright image logs` has the output."
    PROGRAM_NOT_FOUND = "execution_failed", 422, "Install the program, or give its full path."
    NOT_EXECUTABLE = "execution_failed", 422, "Make the file executable, or run it through its interpreter."
    FOLDER_NOT_FOUND = "execution_failed", 422, "Make the working folder first, or choose another."
    NO_INTERPRETER = (
        "execution_failed",
        422,
        "Create the box from the preset `code`, which `boxwright up --preset code` adds to a local cluster.",
    )
    INTERPRETER_FAILED = "execution_failed", 422, "Run the cell again. If the interpreter has ended, a new one starts."
    TOO_MANY_REQUESTS = "resource_exhausted", 429, "Slow down, or close some streams, and try again."
    NO_ROOM = "resource_exhausted", 507, "Free some room, or ask for a different size."
    UNAVAILABLE = "upstream_unavailable", 503, "Try again shortly."
    PORT_CLOSED = "upstream_unavailable", 502, "Start the server in the box, or check its port and address."
    GUEST_FAULT = "internal", 502, "Restart the box."
    TIMEOUT = "timeout", 408, "Wait longer, or find out what holds it up."
    INTERNAL = "internal", 500, "Report this, with the gateway's log."

    def __init__(self, code: Code, status: int, suggestion: str) -> None:
        self.code = code
        self.status = status
        self.suggestion = suggestion


class ErrorInfo(Output):
    code: str = Field(description="The broad class, such as `not_found`.")
    reason: str = Field(description="The exact class, such as `file_not_found`.")
    type: str = Field(description="The code as BoxLite's clients name it.")
    message: str
    operation: str = Field(description="The `operationId` of the route that failed.")
    suggestion: str
    box: str | None = Field(None, description="The box that a failed create left behind.")


class ErrorResponse(Output):
    error: ErrorInfo


class ApiError(Exception):
    """What the gateway raises to refuse a request."""

    def __init__(self, reason: Reason, message: str, *, box: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.box = box

    def describe(self, operation: str) -> ErrorInfo:
        code = self.reason.code
        return ErrorInfo(
            code=code,
            reason=self.reason.name.lower(),
            type=_TYPES.get(code) or f"{code.title().replace('_', '')}Error",
            message=str(self),
            operation=operation,
            suggestion=self.reason.suggestion,
            box=self.box,
        )
