"""The stated limits. A request past one is refused at once."""

from boxwright.crds.units import GIB, MIB

JSON_BYTES = 3 * MIB  # of a request's body
PAGE_SIZE = 1000
WAIT_SECONDS = 3600
TIMEOUT_SECONDS = 30 * 24 * 3600  # of a command
REQUESTS_PER_BOX = 128  # open at one time, on each gateway
PORT_CONNECTIONS_PER_BOX = 512  # likewise, through tunnels and forwarding
REQUESTS_PER_CALLER = 2048  # likewise
WRITES_PER_SECOND = 100  # to Kubernetes by one caller, on average
WRITE_BURST = 1000
FORKS_PER_CALL = 100
RUN_OUTPUT_BYTES = 8 * MIB  # of both streams of a one-shot run
CELL_EVENT_BYTES = 1 * MIB  # of one line from a box's interpreter
IMAGE_ARCHIVE_BYTES = 20 * GIB  # and of a snapshot's file
BUILD_CONTEXT_BYTES = 4 * GIB  # of one upload
BUILD_LOG_BYTES = 64 * MIB
IMAGES_PER_NAMESPACE = 1000
LINK_SECONDS = 30 * 24 * 3600  # of a tunnel's signed link
TICKETS_PER_USER = 1000
SSH_CONNECTIONS_PER_BOX = 64  # on each gateway
SSH_SESSIONS_PER_CONNECTION = 16
SSH_FORWARDS_PER_CONNECTION = 256
SSH_LOGINS = 512  # under way at a gateway's SSH port
SSH_LOGINS_PER_ADDRESS = 64
SSH_LOGIN_SECONDS = 60


def stated() -> dict[str, int]:
    return {name.lower(): value for name, value in globals().items() if name.isupper() and name not in ("GIB", "MIB")}
