"""Commands about what runs in a box."""

import shlex
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli import terminal
from boxwright.cli.options import (
    BoxName,
    Format,
    Interactive,
    Output,
    with_client,
)
from boxwright.cli.printing import age, print_list
from boxwright.cli.programs import PassesOnTheCode

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()

ExecutionId = Annotated[str, typer.Argument(metavar="ID", help="From `exec -d` or `ps`.")]


@commands.command(cls=PassesOnTheCode)
@with_client
def attach(client: "Client", box: BoxName, id: ExecutionId = "main", interactive: Interactive = False) -> None:
    """Follow a command from its start, and exit with its code. Leaving does not end it."""
    execution = client.boxes.ref(box).attach(id)
    raise typer.Exit(terminal.join(execution, interactive=interactive, has_terminal=execution.info().tty, owned=False))


@commands.command()
@with_client
def logs(
    client: "Client",
    box: BoxName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    tail: Annotated[int | None, typer.Option(min=0, help="Only this many lines from the end.")] = None,
) -> None:
    """Print the output of a box's main process."""
    terminal.relay(client.boxes.ref(box).logs(tail=tail, follow=follow))


@commands.command()
@with_client
def ps(
    client: "Client",
    box: BoxName,
    everything: Annotated[bool, typer.Option("--all", "-a", help="Also those that have ended lately.")] = False,
    output: Output = Format.table,
) -> None:
    """List the commands that run in a box."""
    print_list(
        output,
        client.boxes.ref(box).executions(all=everything),
        {
            "ID": lambda each: each.execution_id,
            "STATUS": lambda each: "waiting" if each.prompt and each.status == "running" else each.status,
            "EXIT": lambda each: each.exit_code,
            "AGE": lambda each: age(each.started_at / 1000),
            "PROMPT": lambda each: each.prompt and each.prompt.text,
            "COMMAND": lambda each: shlex.join(each.argv),
        },
    )


@commands.command()
@with_client
def kill(
    client: "Client",
    box: BoxName,
    id: ExecutionId,
    name: Annotated[str, typer.Option("--signal", "-s", help="A name or a number.")] = "KILL",
) -> None:
    """Kill a command with all that it started, or send it another signal."""
    number = int(name) if name.isdecimal() else signal.Signals.__members__.get(f"SIG{name.upper().removeprefix('SIG')}")
    if number is None:
        raise typer.BadParameter(f"there is no signal {name!r}", param_hint="--signal")
    client.boxes.ref(box).attach(id).signal(number)
