"""What commands and copies give back."""

import codecs
import shlex
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from boxwright.sdk.errors import CommandFailedError

if TYPE_CHECKING:
    from boxwright.api.prompts import Prompt
    from boxwright.sdk.non_interactive import Suggestion

MEMORY_LIMIT = 256 << 20  # The most that one call gathers from a box, unless told otherwise.
_SKIPPED_LIMIT = 1000

Stream = Literal["stdout", "stderr", "gap"]


@dataclass(frozen=True, slots=True)
class Output:
    """A piece of a command's output, or a gap where the box no longer holds `lost` bytes of it."""

    stream: Stream
    data: bytes
    offset: int
    """Where to attach to get what follows."""
    lost: int = 0
    _unfinished: bytes = field(default=b"", repr=False)  # The start of a character, from the stream's last piece.

    @property
    def text(self) -> str:
        """As UTF-8. A character that is split comes whole with its last piece, and a gap reads as a note."""
        if self.lost:
            return f"\n[{self.lost} bytes of output were lost]\n"
        return codecs.utf_8_decode(self._unfinished + self.data, "replace", not self.data)[0]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class ExecResult:
    argv: list[str]
    exit_code: int
    """After a signal, 128 plus its number."""
    signal: int | None
    timed_out: bool
    duration: float
    stdout_bytes: bytes
    stderr_bytes: bytes
    lost: int
    """Bytes of output that are missing here: past `max_output`, or dropped by the box while nobody read."""
    stuck: bool = False
    """Whether it timed out by `stuck_after`."""
    prompt: "Prompt | None" = None
    """What it was waiting to be told when it timed out."""

    @cached_property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> Self:
        """Raise unless the command exited with 0 and its output is complete."""
        if not (self.exit_code or self.timed_out or self.lost):
            return self
        code, what = "command_failed", f"exited with code {self.exit_code}"
        if self.timed_out:
            code, what = "command_timed_out", "was stuck" if self.stuck else "timed out"
            what += f" waiting for input at {self.prompt.text!r}" if self.prompt else ""
        elif not self.exit_code:
            code, what = "output_lost", f"lost {self.lost} bytes of output"
        complaint = self.stderr_bytes[-1000:].decode(errors="replace").strip()
        message = f"{shlex.join(self.argv)[:200]} {what}" + (f": {complaint}" if complaint else "")
        error = CommandFailedError(message, operation="exec", code=code)
        error.result = self
        raise error

    def __repr__(self) -> str:
        shown = {"exit_code": self.exit_code, "stdout": self.stdout_bytes[:200], "stderr": self.stderr_bytes[:200]}
        unusual = "signal", "timed_out", "stuck", "prompt", "lost"
        shown |= {name: value for name in unusual if (value := getattr(self, name))}
        return f"ExecResult({', '.join(f'{name}={value!r}' for name, value in shown.items())})"


@dataclass(frozen=True)
class AgentResult:
    status: Literal["completed", "waiting", "stuck", "timed_out", "killed"]
    """Only a command that is `waiting` still runs."""
    exit_code: int | None
    stdout: str = field(repr=False)
    """Since the last answer, and of the last attempt. So is `stderr`."""
    stderr: str = field(repr=False)
    lost: int
    duration: float
    """Of the last attempt. While it is waiting, 0."""
    prompt: "Prompt | None"
    execution_id: str
    offset: int
    """Where its output goes on, for `answer` or `attach`."""
    attempts: int = 1
    non_interactive: "Suggestion | None" = None
    """With a prompt, a form of the command that would not have asked, if one is known."""

    @property
    def failed(self) -> bool:
        """Whether it went wrong by itself. One that waits has not, nor has one that someone killed."""
        return self.status in ("stuck", "timed_out") or (self.status == "completed" and self.exit_code != 0)


@dataclass
class Copied:
    files: int = 0
    size: int = 0
    skipped: list[str] = field(default_factory=list)
    """The first thousand entries left out: local devices, pipes and sockets, and a box's links that lead outside."""

    def skip(self, name: str) -> None:
        if len(self.skipped) < _SKIPPED_LIMIT:
            self.skipped.append(name)


@dataclass(frozen=True)
class KeyInfo:
    name: str
    service_account: str
    prefix: str
    created_at: str


@dataclass(frozen=True)
class NewKey(KeyInfo):
    key: str = field(repr=False)
    """The cluster keeps only a hash, so this is the one chance to store it."""
