"""What can go wrong between the host and a guest."""


class GuestError(Exception):
    """The guest understood the request and could not do it. `code` is stable: an errno name, or one of those below."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


INVALID = "Invalid"
NO_SUCH_FOLDER = "NoSuchFolder"
NO_SUCH_PROCESS = "NoSuchProcess"
NO_SUCH_PROGRAM = "NoSuchProgram"
NOT_EXECUTABLE = "NotExecutable"
PORT_CLOSED = "PortClosed"
TIMED_OUT = "TimedOut"
UNKNOWN_USER = "UnknownUser"


class ProtocolError(ConnectionError):
    """The other side sent something that the protocol does not allow. The connection is of no further use."""
