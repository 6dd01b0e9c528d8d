"""What the host asks of a guest, and what the guest answers. A connection carries one request at a time."""

from dataclasses import field
from typing import ClassVar, Literal

from boxwright.protocol.codec import Message, Request

MAIN_PROCESS = "main"
BY_PID = "pid:"  # With a number after it, this stands for the id of the latest process to have had that pid.
TAIL_SIZE = 4096
PROMPT_SIZE = 1024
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


class Rehearse(Request[Done]):
    """After MountDisk: go through a `Prepare` and a command, and undo both.

    What Python, the C library and the kernel set up at first use is then in the template. In a clone, each page that
    it touched would cost a fault.
    """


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


class SetNetwork(Request[Done]):
    """Give later commands these placeholders, and have them trust these CAs, in place of those of the last call."""

    env: dict[str, str]
    certificates: str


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
    stuck: bool = False  # It timed out by `stuck_after`.


class Prompt(Message):
    """A thread of the command sleeps until its stdin or terminal has something to read."""

    output: str  # The last PROMPT_SIZE bytes of what it printed since its last line of input.
    hidden: bool  # The terminal would not show what is typed.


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
    pid: int = 0  # Of the latest run, as the workload sees it.
    bookmark: int | None = None
    prompt: Prompt | None = None  # For a request with `prompts`, or the one at which it timed out.


class Start(Request[ProcessInfo]):
    """Start a process, unless one with this id is known already."""

    id: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    user: str | None = None
    working_dir: str | None = None
    timeout: float | None = None
    stuck_after: float | None = None  # Time out once it has been silent and idle this long, and not at a prompt.
    stdin: bool = False
    terminal: Terminal | None = None
    restart: RestartPolicy = "Never"
    keep: bool = False  # Remember it for the life of the VM, however many others finish.
    replace: bool = False  # Take the id over from a process that has finished.
    reader: str = ""  # Hold the output from its first byte for this reader; see `Read`.
    resent_after: float | None = None  # Seconds. It is refused if the guest may have forgotten the first attempt.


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
    prompts: bool = False  # Also answer once it waits for input.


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
    heard_ago: float | None = None  # Seconds. A process that is younger is not the one that the offset is about.
    announce: bool = False  # Send its ProcessInfo first.
    from_bookmark: bool = False  # In place of `offset`, if there is one.
    prompts: bool = False  # End the window once the process waits for input.


class SetBookmark(Request[Done]):
    """Remember an offset in the output, for a client that cannot."""

    id: str
    offset: int


class Detach(Request[Done]):
    id: str
    reader: str


class InputWritten(Message):
    offset: int


class WriteInput(Request[InputWritten]):
    """Write the content to stdin. With an offset, what this writer has written already is skipped, an end too."""

    has_content: ClassVar[bool] = True
    id: str
    writer: str = ""
    offset: int | None = None
    close: bool = False


class Resize(Request[Done]):
    id: str
    terminal: Terminal


class Signal(Request[Done]):
    """SIGKILL ends the process's whole tree for good. Other signals go to its process group."""

    id: str
    signal: int
    final: bool = False  # Whatever its restart policy, do not start it again.


class ProcessList(Message):
    processes: list[ProcessInfo]
    started: int = 0  # All but the main one, in the life of the VM.
    refused: int = 0


class ListProcesses(Request[ProcessList]):
    prompts: bool = False


class Running(Message):
    pid: int
    start: Start


class RunningList(Message):
    processes: list[Running]


class ListRunning(Request[RunningList]):
    """Unlike `ListProcesses`, it tells in full how each was started."""


class WaitForPort(Request[Done]):
    port: int
    timeout: float


# Resource use


class Usage(Message):
    time: float
    cpu_seconds: float  # Of the workload, since the box started.
    cpu_percent: float  # Of all its CPUs, since the sample before.
    memory_used: int
    memory_cache: int
    memory_limit: int
    disk_used: int
    disk_total: int
    pids: int


class UsageHistory(Message):
    samples: list[Usage]  # Oldest first. The last is of this moment.


class GetUsage(Request[UsageHistory]):
    since: float | None = None  # With none, there is no history.


# Files. A relative path counts from the box's working folder, and what is new belongs to `user` or the box's user.


FileType = Literal["file", "folder", "link", "other"]


class FileDetails(Message):
    owner: str  # A name, or else the number.
    group: str
    accessed: float
    changed: float
    attributes: dict[str, str]  # The extended ones whose names start with `user.`.
    final_path: str | None  # Where a link leads in the end.
    final_type: FileType | None  # What is there, if anything.


class FileInfo(Message):
    path: str
    type: FileType
    size: int
    mode: int
    uid: int
    gid: int
    modified: float
    target: str | None  # Of a link.
    details: FileDetails | None = None  # If asked for.


class Stat(Request[FileInfo]):
    path: str
    follow_links: bool = False
    detailed: bool = False


class ReadFile(Request[Done]):
    """Send the file's FileInfo, and then its content as DATA frames."""

    path: str
    offset: int = 0
    length: int | None = None


class WriteFile(Request[Done]):
    """Put the content at `path` whole or not at all, making missing folders."""

    has_content: ClassVar[bool] = True
    path: str
    mode: int | None = None  # By default that of the file replaced, or 0644.
    user: str | None = None
    declared: bool = False  # From the box's spec, and so written to a read-only root too.
    keep_existing: bool = False
    attributes: dict[str, str] = field(default_factory=dict)  # Extended ones.


class Listing(Message):
    entries: list[FileInfo]


class ListFolder(Request[Done]):
    """Send any number of Listings. Each folder's entries are in order of name, and links are not followed."""

    path: str
    depth: int = 1
    detailed: bool = False


class MakeFolder(Request[FileInfo]):
    """Like `mkdir -p`."""

    path: str
    mode: int | None = None
    user: str | None = None
    exclusive: bool = False  # A folder that exists is the error EEXIST.


class Move(Request[FileInfo]):
    path: str
    to: str
    overwrite: bool = True
    user: str | None = None


class ChangeFile(Request[Done]):
    path: str
    uid: int | None = None
    gid: int | None = None
    mode: int | None = None


class Remove(Request[Done]):
    path: str
    recursive: bool = False


class Watching(Message):
    """No change is missed from here on."""


class FileEvent(Message):
    kind: Literal["created", "modified", "changed", "renamed", "removed", "overflow"]  # `changed` is of metadata.
    path: str
    is_folder: bool
    old_path: str | None = None


class Watch(Request[Done]):
    """Send Watching, and then FileEvents until the host hangs up or the path is gone."""

    path: str
    recursive: bool = False


class WatchOpen(Message):
    id: str


class OpenWatch(Request[WatchOpen]):
    """Like `Watch`, but the guest keeps the events for `PollWatch`, until `CloseWatch`."""

    path: str
    recursive: bool = False


class FileEvents(Message):
    path: str  # What is watched.
    events: list[FileEvent]


class PollWatch(Request[FileEvents]):
    id: str


class CloseWatch(Request[Done]):
    id: str


class PackTree(Request[Done]):
    """Send the path's FileInfo, and then a tar archive as DATA frames. Its one top entry has the path's last name."""

    path: str
    follow_links: bool = False
    include_parent: bool = True  # Without it, a folder's entries are at the top.


class UnpackTree(Request[Done]):
    """Unpack the content, a plain tar archive, into the folder `path`. Each file lands whole or not at all."""

    has_content: ClassVar[bool] = True
    path: str
    top: str | None = None  # Stands in for the first part of every name. If it is empty, that part is dropped.
    overwrite: bool = True  # Without it, a file that exists is the error EEXIST.
    user: str | None = None
    may_name_file: bool = False  # As for `cp`: an archive of one file lands as `path`, unless that is a folder.
