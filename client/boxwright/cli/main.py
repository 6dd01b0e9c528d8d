"""The entry point. Commands import what they need when they run, which keeps `--help` quick."""

import sys

import typer

from boxwright.cli import cluster, doctor
from boxwright.cli.console import messages
from boxwright.local.errors import LocalClusterError

app = typer.Typer(
    help="MicroVM sandboxes for AI agents, as Kubernetes resources.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(cluster.commands)
app.add_typer(doctor.commands)


def main() -> None:
    try:
        app()
    except (LocalClusterError, OSError) as error:
        messages.print("Error:", style="bold red", end=" ")
        messages.print(str(error))
        sys.exit(1)
