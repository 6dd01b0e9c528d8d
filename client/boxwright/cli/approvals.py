"""Commands that hold something for approval, and decide on it."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from boxwright.cli import terminal
from boxwright.cli.options import (
    BoxName,
    Env,
    Format,
    OnlyJson,
    Output,
    User,
    Workdir,
    duration,
    variables,
    with_client,
)
from boxwright.cli.printing import age, print_json, print_list, print_name, printable, warn
from boxwright.cli.programs import PassesOnTheCode, RunsAProgram
from boxwright.sdk.errors import InvalidStateError

if TYPE_CHECKING:
    from boxwright.sdk import Approval, ApprovalInfo, Client

commands = typer.Typer()
approval_commands = typer.Typer(help="Hold a command for a person's approval, and decide.", no_args_is_help=True)
commands.add_typer(approval_commands, name="approval")

Name = Annotated[str, typer.Argument(metavar="APPROVAL")]
Reason = Annotated[str, typer.Option(help="For the requester.")]


@approval_commands.command(cls=RunsAProgram)
@with_client
def request(
    client: "Client",
    box: BoxName,
    message: Annotated[str, typer.Option("--message", "-m", help="What the approver is asked, and why.")],
    command: Annotated[list[str] | None, typer.Argument(metavar="COMMAND", help="A program and its arguments.")] = None,
    code: Annotated[Path | None, typer.Option(help="In its place, a local script to run as a cell.")] = None,
    note: Annotated[list[str] | None, typer.Option(metavar="NAME=TEXT", help="Context for the approver.")] = None,
    timeout: Annotated[float | None, duration("Kill it after this long, if not an hour")] = None,
    expires_after: Annotated[float | None, duration("Give up on it after this long, if not an hour")] = None,
    env: Env = None,
    user: User = None,
    workdir: Workdir = None,
    output: Output = Format.table,
) -> None:
    """Hold a command until someone approves it, and print the approval's name."""
    from boxwright.sdk.sync.interpreter import read_script

    source, language = read_script(code, {}) if code else (None, None)
    approval = client.boxes.ref(box).request_approval(
        command or None,
        code=source,
        code_context=language,
        message=message,
        context={name: text for name, _, text in (each.partition("=") for each in note or [])},
        cwd=workdir,
        user=user,
        env=variables(env),
        timeout=timeout,
        expires_after=expires_after,
    )
    print_name(output, approval.info, approval.name)


@approval_commands.command()
@with_client
def ls(
    client: "Client",
    everything: Annotated[bool, typer.Option("--all", "-a", help="Also those that need no decision.")] = False,
    output: Output = Format.table,
) -> None:
    """List what waits for a decision."""
    print_list(
        output,
        [each.info for each in client.approvals.list(pending=not everything)],
        {
            "NAME": lambda each: each.name,
            "BOX": lambda each: each.box,
            "PHASE": lambda each: each.phase,
            "AGE": lambda each: age(each.created_at),
            "MESSAGE": lambda each: each.message,
        },
    )


@approval_commands.command()
@with_client
def show(client: "Client", name: Name, output: Output = Format.table) -> None:
    """Print all that an approval would run."""
    info = client.approvals.get(name).info
    if output is Format.json:
        print_json(info)
    else:
        _describe(info, sys.stdout)


@approval_commands.command()
@with_client
def approve(
    client: "Client",
    name: Name,
    uid: Annotated[str | None, typer.Option(help="From `show`. Approve that one without asking.")] = None,
    reason: Reason = "",
    output: OnlyJson = Format.table,
) -> None:
    """Show what would run, ask, and let it run."""
    approval = client.approvals.get(name)
    if uid is None:
        _describe(approval.info, sys.stderr if output is Format.json else sys.stdout)
        typer.confirm("Run it?", abort=True, err=True)
    elif uid != approval.info.uid:
        raise InvalidStateError(f"{name} does not have that uid", suggestion="It may have been replaced. Read it.")
    _print_decided(output, approval.approve(reason))


@approval_commands.command()
@with_client
def reject(client: "Client", name: Name, reason: Reason = "", output: OnlyJson = Format.table) -> None:
    """Refuse it for good."""
    _print_decided(output, client.approvals.get(name).reject(reason))


@approval_commands.command(cls=PassesOnTheCode)
@with_client
def wait(client: "Client", name: Name, output: Output = Format.table) -> None:
    """Wait for its end, print the last of its output, and exit with its code."""
    info = client.approvals.get(name).wait()
    if output is Format.json:
        print_json(info)
    if not (result := info.result):
        raise InvalidStateError(f"{name} is {info.phase}: {info.detail}", code=info.phase.lower())
    if output is not Format.json:
        print(result.stdout, end="", flush=True)
        print(result.stderr, end="", file=sys.stderr)
        if result.truncated:
            warn(f"there was more output: boxwright attach {info.box} {info.execution_id}")
    raise typer.Exit(terminal.TIMED_OUT if result.timed_out else result.exit_code)


@approval_commands.command()
@with_client
def rm(client: "Client", name: Name, _: OnlyJson = Format.table) -> None:
    """Withdraw an approval, or drop its record. What has started carries on."""
    client.approvals.get(name).delete()


def _print_decided(output: Format, approval: "Approval") -> None:
    print_name(output, approval.info, approval.name)


def _describe(info: "ApprovalInfo", file: TextIO) -> None:
    """The requester wrote most of this. So nothing is cut, nothing invisible stays so, and each line has its label."""
    decision = info.decision
    fields = [
        ("Name", info.name),
        ("Uid", info.uid),
        ("Phase", f"{info.phase} ({info.detail})" if info.detail else info.phase),
        ("Requester", info.requested_by),
        ("Expires", info.expires_at.isoformat()),
        ("Decision", decision and f"{decision.verdict} by {decision.by} {decision.reason}".strip()),
        ("Message", info.message),
        *(("Context", f"{name}: {text}") for name, text in info.context.items()),
        ("Box", info.box),
        ("User", info.user),
        ("Folder", info.working_dir),
        ("Timeout", f"{info.timeout_seconds:g} s"),
        *(("Variable", shlex.quote(f"{name}={value}")) for name, value in info.env.items()),
        ("Command", info.command and shlex.join(info.command)),
        ("Kernel", info.code and info.code.context),
        ("Code", info.code and info.code.source),
    ]
    for label, text in fields:
        for line in str(text).split("\n") if text else ():
            print(f"{label + ':':<11}{printable(line)}", file=file, flush=True)
