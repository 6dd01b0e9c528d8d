"""Commands that run a program in a box."""

import os
import shlex
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boxwright.cli import terminal
from boxwright.cli.console import step
from boxwright.cli.options import (
    BoxName,
    Env,
    Format,
    Interactive,
    Output,
    User,
    Workdir,
    duration,
    variables,
    with_client,
)
from boxwright.cli.printing import print_json, print_name, warn
from boxwright.cli.programs import RunsAFile, RunsAProgram
from boxwright.cli.spec_options import NewBoxOptions, SpecOptions, image_keywords
from boxwright.sdk.errors import BoxwrightError, ExecutionNotFoundError

if TYPE_CHECKING:
    from boxwright.sdk import BoxRef, Client, Execution

commands = typer.Typer()

_RESULT_FIELDS = ("exit_code", "signal", "timed_out", "stuck", "prompt", "duration", "stdout", "stderr", "lost")


@dataclass
class Streams:
    interactive: Interactive = False
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")] = False
    timeout: Annotated[float | None, duration("Kill the command and all that it started after this long")] = None
    stuck_after: Annotated[float | None, duration("Also once it has been silent and idle this long")] = None

    @property
    def limits(self) -> dict[str, Any]:
        return {"timeout": self.timeout, "stuck_after": self.stuck_after}

    def start(self, box: "BoxRef", command: list[str], env: dict[str, str], **options: Any) -> "Execution":
        if self.tty:
            env = {"TERM": os.environ.get("TERM", "xterm"), **env}
        size = terminal.terminal_size() if self.tty else False
        return box.exec(command, env=env, stdin=self.interactive, tty=size, background=True, **self.limits | options)

    def join(self, execution: "Execution") -> int:
        return terminal.join(execution, interactive=self.interactive, has_terminal=self.tty, owned=True)


@commands.command("exec", cls=RunsAProgram)
@with_client
def execute(
    client: "Client",
    streams: Streams,
    box: BoxName,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The program and its arguments.")],
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Print the command's id, and leave it.")] = False,
    env: Env = None,
    user: User = None,
    workdir: Workdir = None,
    output: Output = Format.table,
) -> None:
    """Run a command in a box, stream its output, and exit with its code."""
    if output is Format.json and streams.interactive and not detach:
        raise typer.BadParameter("JSON cannot be combined with --interactive", param_hint="--output")
    if output is Format.json and not detach:
        limits: dict[str, Any] = streams.limits | {"tty": streams.tty}
        result = client.boxes.ref(box).exec(command, env=variables(env), user=user, cwd=workdir, **limits)
        print_json({name: getattr(result, name) for name in _RESULT_FIELDS})
        raise typer.Exit(terminal.exit_code(result.exit_code, timed_out=result.timed_out, complete=not result.lost))
    execution = streams.start(client.boxes.ref(box), command, variables(env), user=user, cwd=workdir)
    if not detach:
        raise typer.Exit(streams.join(execution))
    execution.detach()
    print_name(output, {"execution_id": execution.id}, execution.id)


@commands.command(cls=RunsAProgram)
@with_client
def run(
    client: "Client",
    streams: Streams,
    options: NewBoxOptions,
    image: Annotated[str, typer.Argument(help="An image, or the name of a preset such as base.")],
    command: Annotated[list[str] | None, typer.Argument(metavar="COMMAND", help="Instead of the image's.")] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Print the box's name, and leave it running.")] = False,
    remove: Annotated[bool, typer.Option("--rm", help="Delete the box when it stops.")] = False,
    output: Output = Format.table,
) -> None:
    """Create a box and run a command in it. The box stops when the command ends, unless it is detached."""
    if streams != Streams() and (detach or not command):
        raise typer.BadParameter("-i, -t and time limits need a command, and cannot be combined with --detach")
    if output is Format.json and not detach:
        raise typer.BadParameter("JSON needs --detach", param_hint="--output")
    spec: dict[str, Any] = {"command": command if detach or not command else [], "remove_on_stop": remove or None}
    with step("Starting the box"):
        box = client.boxes.create(**spec | image_keywords(client, image) | options.keywords())
    if detach:
        return print_name(output, box.info, box.name)
    with ExitStack() as ending:
        ending.callback(box.delete if remove else box.stop)
        try:
            raise typer.Exit(streams.join(streams.start(box, command, {}) if command else box.attach()))
        except ExecutionNotFoundError as error:
            raise BoxwrightError(f"{image} has no command of its own", suggestion="Name one after it.") from error


@commands.command(cls=RunsAFile)
@with_client
def script(
    client: "Client",
    options: SpecOptions,
    file: Annotated[Path, typer.Argument(help="A program in Python, JavaScript, TypeScript or Bash.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="ARGUMENT")] = None,
    include: Annotated[list[Path] | None, typer.Option("--with", help="Another file from its folder or below.")] = None,
    image: Annotated[str | None, typer.Option(help="The image, if not the language's usual one.")] = None,
    interpreter: Annotated[str | None, typer.Option(help="What runs the file, such as 'python3 -u'.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Make the workspace read-only.")] = False,
    timeout: Annotated[float | None, duration("Kill the program after this long, if not a minute")] = None,
    interactive: Interactive = False,
    env: Env = None,
    output: Output = Format.table,
) -> None:
    """Run a local program in a box of its own, which is then deleted."""
    try:
        folder = os.path.dirname(os.path.abspath(file))
        files = {os.path.relpath(path, folder): path.read_bytes().decode() for path in [file, *(include or [])]}
        stdin = sys.stdin.buffer.read().decode() if interactive else ""
        words = shlex.split(interpreter) if interpreter else None
    except ValueError as error:
        raise typer.BadParameter(f"the files, the input and the interpreter must be valid text: {error}") from None
    spec: dict[str, Any] = image_keywords(client, image) | options.keywords()
    result = client.run(
        files,
        interpreter=words,
        args=arguments or [],
        env=variables(env),
        stdin=stdin,
        timeout=timeout or 60,
        read_only=read_only,
        **spec,
    )
    if output is Format.json:
        print_json(result)
    else:
        sys.stdout.buffer.write(result.stdout.encode())
        sys.stdout.flush()
        sys.stderr.buffer.write(result.stderr.encode())
        if result.truncated:
            warn("the rest of the output was dropped")
        if result.timed_out:
            warn("the program timed out")
    raise typer.Exit(terminal.exit_code(result.exit_code, timed_out=result.timed_out, complete=not result.truncated))
