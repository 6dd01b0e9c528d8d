"""What keeps a box from being as its spec asks."""

import errno
import logging

from boxwright.bucket import BucketError
from boxwright.kube import KubeError
from boxwright.node.boxes.results import text
from boxwright.node.broker import BrokerUnavailableError, Refused
from boxwright.node.saves import SaveError
from boxwright.node.vmm.base import VmmError
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError
from boxwright.registry.errors import RegistryError

DISK_FULL = "NodeDiskFull"

logger = logging.getLogger(__name__)


class Problem(Exception):  # noqa: N818 - it is also a value that a status shows
    """With `stalled`, someone has to act. Either way the node keeps trying."""

    def __init__(self, reason: str, message: str, *, stalled: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = text(message)
        self.stalled = stalled


def explain(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Refused() | RegistryError():
            return Problem(error.reason, error.message)
        case BrokerUnavailableError():
            return Problem("OperatorUnreachable", str(error), stalled=False)
        case GuestError(code=errors.UNKNOWN_USER):
            return Problem("UnknownUser", str(error))
        case BucketError():
            return Problem("BucketUnavailable", str(error), stalled=False)
        case KubeError():
            return Problem("ApiServerUnavailable", str(error), stalled=False)
        case SaveError():
            return Problem("SavedStateDamaged", f"the saved state cannot be used: {error}")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return Problem(DISK_FULL, "the node's disk is full")
        case GuestError() | VmmError():
            return Problem("StartFailed", str(error))
        case TimeoutError() | ConnectionError():
            return Problem("GuestNotResponding", f"the agent in the VM does not answer: {str(error) or 'timed out'}")
    logger.error("Unexpected error", exc_info=error)
    return Problem("NodeError", str(error) or repr(error))
