"""What the host asks of a guest, and what the guest answers. A connection carries one request at a time."""

from dataclasses import field
from typing import ClassVar, Literal

from boxwright.protocol.codec import Message, Request

MAIN_PROCESS = "main"
TAIL_SIZE = 4096
RestartPolicy = Literal["Never", "OnFailure", "Always"]


class Done(Message):
    pass


class Failure(Message):
    code: str
    message: str


# The life of a VM


class Ping(Request[Done]):
    pass


class MountDisk(Request[Done]):
    """Mount the writable disk over the image, and make the workload's namespaces. A second call does nothing."""


class Security(Message):
    capabilities: list[str]
    privileged: bool = False
    no_new_privileges: bool = False
    read_only_root: bool = False


class Prepare(Request[Done]):
    """Turn a clone into one box. It follows every restore, before any code of the user's."""

    entropy: str
    time: float
    hostname: str
    env: dict[str, str]
    user: str
    working_dir: str
    pids: int
    security: Security


class Shutdown(Request[Done]):
    """End the workload, by force after `grace` seconds, and leave the disk clean."""

    grace: float


# Processes


class Terminal(Message):
    columns: int
    rows: int


class Exit(Message):
    code: int | None
    signal: int | None
    timed_out: bool
    time: float


class ProcessInfo(Message):
    id: str
    argv: list[str]
    started: float
    exit: Exit | None  # Of the latest run; None while that runs.
    finished: bool  # It has ended, all its output is in the log, and it will not be restarted.
    restarts: int
    terminal: bool
    output_size: int
    revision: int  # Grows whenever `exit`, `finished` or `restarts` changes.


class Start(Request[ProcessInfo]):
    """Start a process, unless one with this id is known already."""

    id: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    working_dir: str | None = None
    timeout: float | None = None
    stdin: bool = False
    terminal: Terminal | None = None
    restart: RestartPolicy = "Never"
    keep: bool = False  # Remember it for the life of the VM, however many others finish.
    reader: str = ""  # Hold the output from its first byte for this reader; see `Read`.


class Report(Message):
    process: ProcessInfo
    stdout: str  # The last TAIL_SIZE bytes, as text.
    stderr: str
    truncated: bool


class Wait(Request[Report]):
    """Answer once the process has finished, or else once its revision is past `after`."""

    id: str
    after: int | None = None
    start: Start | None = None  # Start it first, which saves a round trip.


class Gap(Message):
    """Sent in place of output that is no longer held."""

    size: int


class Progress(Message):
    process: ProcessInfo
    offset: int  # Where to read next. The output is complete when this is a finished process's `output_size`.


class Read(Request[Progress]):
    """Send STDOUT and STDERR frames from `offset`, which counts the bytes of both, up to the end of one window.

    A named reader's offset is its receipt for all before it. The guest holds what follows, and makes the process wait
    when that is too much, until the reader asks for more, detaches or stays away for long.
    """

    id: str
    offset: int = 0
    reader: str = ""
    follow: bool = True
    start: Start | None = None  # As in `Wait`.


class Detach(Request[Done]):
    id: str
    reader: str


class InputWritten(Message):
    offset: int


class WriteInput(Request[InputWritten]):
    """Write the content to stdin. With an offset, the bytes that an earlier call wrote already are skipped."""

    has_content: ClassVar[bool] = True
    id: str
    offset: int | None = None
    close: bool = False


class Resize(Request[Done]):
    id: str
    terminal: Terminal


class Signal(Request[Done]):
    """SIGKILL ends the process's whole tree for good. Other signals go to its process group."""

    id: str
    signal: int


class ProcessList(Message):
    processes: list[ProcessInfo]


class ListProcesses(Request[ProcessList]):
    pass


class WaitForPort(Request[Done]):
    port: int
    timeout: float


# Files


class WriteFile(Request[Done]):
    """Put the content at `path` whole or not at all, making missing folders. What is new belongs to `user`."""

    has_content: ClassVar[bool] = True
    path: str
    mode: int | None = None  # By default that of the file replaced, or 0644.
    user: str | None = None
    declared: bool = False  # From the box's spec, and so written to a read-only root too.
    keep_existing: bool = False
