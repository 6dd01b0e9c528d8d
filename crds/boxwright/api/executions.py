"""Bodies and queries about commands."""

from typing import Annotated, Any, Literal

from pydantic import Field

from boxwright.api import limits
from boxwright.api.base import GuestPath, Input, Output, Seconds
from boxwright.api.languages import Language
from boxwright.api.prompts import Prompt

MAIN = "main"  # The main process's execution id.

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]{0,127}$")]
Offset = Annotated[int, Field(ge=0, lt=2**62)]
Timeout = Annotated[float, Field(gt=0, le=limits.TIMEOUT_SECONDS)]
Elapsed = Annotated[float, Field(ge=0)]
Side = Annotated[int, Field(ge=1, le=65535)]


class Exec(Input):
    command: str = Field(min_length=1, description="The program, or with `shell` a script.")
    args: list[str] = Field(default_factory=list)
    shell: bool = Field(False, description="Run `command` with `/bin/sh -c`. `args` become $1 and so on.")
    env: dict[str, str] = Field(default_factory=dict, description="On top of the box's and the image's.")
    working_dir: str | None = None
    user: str | None = None
    timeout_seconds: Timeout | None = Field(None, description="Then it is killed, with all that it started.")
    stuck_after_seconds: Annotated[Timeout, Field(ge=0.1)] | None = Field(
        None, description="It also times out once it has been silent and idle this long, unless it waits for input."
    )
    until_prompt: bool = Field(False, description="With frames: end the window once the command waits for input.")
    stdin: bool = Field(False, description="Hold stdin open for writes. A terminal's always is.")
    tty: bool = False
    cols: Side = 80
    rows: Side = 24
    execution_id: Id | None = Field(None, description="If the box knows this id already, nothing new starts.")
    reader: Id | None = Field(None, description="Hold the output from its first byte for this reader.")
    resent_after: Elapsed | None = Field(
        None, description="Seconds since the first attempt. A box that may have forgotten it refuses this one."
    )


class ExecutionInfo(Output):
    execution_id: str
    argv: list[str] = Field(description="Cut to 16 arguments of 256 characters.")
    status: Literal["running", "completed", "killed", "timed_out"]
    exit_code: int | None = Field(description="Of the latest run. After a signal, it is 128 plus its number.")
    signal: int | None
    started_at: int = Field(description="A Unix time in milliseconds.")
    duration_ms: int | None
    tty: bool
    is_main_session: bool
    restarts: int
    output_size: int = Field(description="Bytes of stdout and stderr so far.")
    stuck: bool = Field(False, description="Whether it timed out by `stuck_after_seconds`.")
    prompt: Prompt | None = Field(
        None, description="Set if it waits for input, or did when it timed out. A window needs `until_prompt` for this."
    )


class ListExecutions(Input):
    all: bool = Field(False, description="Include those that have ended lately.")


class ExecutionList(Output):
    executions: list[ExecutionInfo]


class GetExecution(Input):
    wait: Seconds = Field(0, description="Seconds to wait for its end. If they run out, it is still `running`.")
    until_prompt: bool = Field(False, description="Also end the wait once the command waits for input.")


class ReadOutput(Input):
    offset: Offset = Field(0, description="Counts the bytes of both streams, and of gaps.")
    reader: Id | None = Field(None, description="A name of the client's choice. Output is held until it is read.")
    follow: bool = Field(True, description="Wait for output that is yet to come.")
    until_prompt: bool = Field(False, description="End the window once the command waits for input.")
    heard_ago: Elapsed | None = Field(
        None, description="Seconds since the last answer. A process that has taken the id over since then is refused."
    )


class ReadLogs(ReadOutput):
    follow: bool = Field(False, description="Wait for output that is yet to come.")
    tail: int | None = Field(None, ge=0, le=100_000, description="Start this many lines before the end.")


class WriteStdin(Input):
    writer: Id | None = Field(None, description="A name of the client's choice. Each writer has its own offset.")
    offset: Offset | None = Field(None, description="Of the body's first byte. What is there already is skipped.")
    close: bool = Field(False, description="End the input after the body.")


class StdinWritten(Output):
    offset: int = Field(description="Where this writer's next write starts.")


class SendSignal(Input):
    signal: int = Field(ge=1, le=64, description="9 ends the whole tree. Others go to the process group.")


class Resize(Input):
    cols: Side
    rows: Side


class WaitForPort(Input):
    port: Side
    timeout_seconds: Seconds = 60


class Run(Input):
    files: dict[GuestPath, str] = Field(min_length=1, max_length=256, description="Text, by path in /workspace.")
    entrypoint: GuestPath = Field(description="One of `files`.")
    language: Language | None = Field(None, description="Unless set, the entrypoint's suffix tells.")
    interpreter: list[str] | None = Field(None, min_length=1, description="What to put before the entrypoint.")
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    stdin: str = ""
    timeout_seconds: Annotated[Seconds, Field(gt=0)] = 60
    read_only: bool = Field(False, description="Make the workspace read-only, with the rest of the root.")
    spec: dict[str, Any] = Field(default_factory=dict, description="For the box: its image, resources and so on.")


class RunResult(Output):
    stdout: str
    stderr: str
    truncated: bool
    exit_code: int
    signal: int | None
    timed_out: bool
    duration_ms: int
