"""Everything that the SDK raises, but for the `OSError` of a local file."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from boxwright.api.errors import ErrorInfo
    from boxwright.sdk.cell_results import CellResult
    from boxwright.sdk.results import ExecResult


class BoxwrightError(Exception):
    code = "error"
    """The exact cause. It never changes, and one class may have several."""
    suggestion = ""
    """What to do about it."""

    def __init__(
        self, message: str, *, operation: str = "", code: str = "", suggestion: str = "", box: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.operation = operation
        self.code = code or self.code
        self.suggestion = suggestion or self.suggestion
        self.box = box
        """The box that a failed create left behind."""

    def __str__(self) -> str:
        return f"{self.operation}: {self.message.removesuffix('.')}. {self.suggestion}".rstrip()


class ConfigurationError(BoxwrightError):
    """The client cannot tell where the gateway is, or who the user is."""

    code = "configuration"

    def __init__(self, message: str, *, suggestion: str = "") -> None:
        super().__init__(message, operation="connect", suggestion=suggestion)


class InvalidArgumentError(BoxwrightError):
    code, suggestion = "invalid_argument", "Correct the call."


class UnsupportedError(BoxwrightError):
    code = "unsupported"


class AuthenticationError(BoxwrightError):
    code = "unauthenticated"


class PermissionDeniedError(BoxwrightError):
    code = "permission_denied"


class NotFoundError(BoxwrightError):
    code = "not_found"


class BoxNotFoundError(NotFoundError):
    code = "box_not_found"


class VolumeNotFoundError(NotFoundError):
    code = "volume_not_found"


class SnapshotNotFoundError(NotFoundError):
    code = "snapshot_not_found"


class ExecutionNotFoundError(NotFoundError):
    code = "execution_not_found"


class ContextNotFoundError(NotFoundError):
    code = "context_not_found"


class AgentNotFoundError(NotFoundError):
    code, suggestion = "agent_not_found", "Start it first. Each user in a box has its own agents."


class PathNotFoundError(NotFoundError):
    code = "file_not_found"


class AlreadyExistsError(BoxwrightError):
    code = "already_exists"


class InvalidStateError(BoxwrightError):
    code = "invalid_state"


class BoxStoppedError(InvalidStateError):
    code = "box_stopped"


class BoxPausedError(InvalidStateError):
    code = "box_paused"


class BoxFailedError(InvalidStateError):
    code = "box_failed"


class StdinClosedError(InvalidStateError):
    code = "stdin_closed"


class AgentBusyError(InvalidStateError):
    code, suggestion = "agent_busy", "Wait for that turn, or cancel it."


class NoModelKeyError(InvalidStateError):
    code = "no_model_key"


class ImagePullError(BoxwrightError):
    code = "image_pull_failed"


class BuildFailedError(BoxwrightError):
    code = "build_failed"


class CommandError(BoxwrightError):
    pass


class CommandNotStartedError(CommandError):
    """The program or the working folder is missing, or the program is not executable."""

    code = "execution_failed"


class CommandFailedError(CommandError):
    """From `ExecResult.check`."""

    code, suggestion = "command_failed", "The error's `result` has the output."
    result: "ExecResult"


class CellFailedError(CommandError):
    """From `CellResult.check`."""

    code, suggestion = "cell_failed", "The error's `result` has the output and the traceback."
    result: "CellResult"


class TurnFailedError(CommandError):
    """From `AgentEvent.check`."""

    code, suggestion = "turn_failed", "The turn's events say more. The agent can take another turn."


class GitError(CommandFailedError):
    code = "git_failed"


class GitHubError(BoxwrightError):
    code, suggestion = "github_refused", "Check the token's rights, and that the branch is pushed and has new commits."


class InterpreterError(CommandError):
    code, suggestion = "interpreter_failed", "Run the cell again."


class NoInterpreterError(InterpreterError):
    code = "no_interpreter"


class DesktopError(CommandError):
    code, suggestion = "desktop_failed", "Take a screenshot to see what state the desktop is in."


class NoDesktopError(DesktopError):
    code, suggestion = "no_desktop", "Create a box of the preset `desktop`."


class BrowserError(CommandError):
    code, suggestion = "browser_failed", "Try again. If it keeps failing, give the box more memory."


class NoBrowserError(BrowserError):
    code, suggestion = "no_browser", "Create a box with the preset `browser`."


class OutputNotSeenError(CommandError):
    code, suggestion = "output_not_seen", "Read the command's output to see what it printed instead."


class LimitError(BoxwrightError):
    code = "resource_exhausted"


class WaitTimeoutError(BoxwrightError):
    """A wait ran out. What it waited for carries on."""

    code, suggestion = "timeout", "Wait longer, or find out what holds it up."


class UnavailableError(BoxwrightError):
    code, suggestion = "upstream_unavailable", "Try again shortly."


class UnreachableError(UnavailableError):
    """No connection came about, so nothing was sent."""

    code, suggestion = "unreachable", "Check the address, and that the cluster is up."


class ConnectionLostError(UnavailableError):
    code, suggestion = "connection_lost", "The call may have taken effect. Check that before you repeat it."


class InternalError(BoxwrightError):
    code, suggestion = "internal", "Report this, with the gateway's log."


class GuestFaultError(InternalError):
    """The box broke the protocol."""

    code, suggestion = "guest_fault", "Restart the box."


_BY_CODE = {each.code: each for each in list(globals().values()) if isinstance(each, type) and hasattr(each, "code")}


def kind_of(code: str) -> type[BoxwrightError]:
    return _BY_CODE.get(code, BoxwrightError)


def from_wire(error: "ErrorInfo") -> BoxwrightError:
    kind = kind_of(error.reason if error.reason in _BY_CODE else error.code)
    return kind(error.message, operation=error.operation, code=error.reason, suggestion=error.suggestion, box=error.box)
