"""Commands about programs that ask questions."""

from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli.console import messages
from boxwright.cli.executions import ExecutionId
from boxwright.cli.options import BoxName, Format, Output, with_client
from boxwright.cli.printing import print_json
from boxwright.cli.programs import RunsAFile

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()


@commands.command()
@with_client
def answer(
    client: "Client",
    box: BoxName,
    id: ExecutionId,
    line: Annotated[str, typer.Argument(help="For a password, use `attach -i`, which keeps it out of your history.")],
) -> None:
    """Send a line to a command that `ps` shows as waiting."""
    client.boxes.ref(box).attach(id).write(f"{line}\n")


@commands.command(cls=RunsAFile)
def suggest(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="A script, or a program and its arguments.")],
    output: Output = Format.table,
) -> None:
    """Print the form of a command that asks no questions, or exit with 1 if none is known. Nothing is run."""
    from boxwright.sdk.non_interactive import suggest_non_interactive

    suggestion = suggest_non_interactive(command[0] if len(command) == 1 else command)
    if output is Format.json:
        print_json(suggestion)
    elif suggestion:
        print(suggestion.command, flush=True)
        messages.print("\n".join(suggestion.notes))
    raise typer.Exit(0 if suggestion else 1)
