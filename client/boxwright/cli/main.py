"""The entry point. Commands import what they need when they run, which keeps `--help` quick."""

import os
import signal
import sys
from typing import Annotated

import typer

from boxwright.cli import (
    access,
    approvals,
    boxes,
    cells,
    cluster,
    doctor,
    executions,
    files,
    images,
    mcp,
    monitoring,
    nodes,
    options,
    prompts,
    running,
    snapshots,
    ssh,
    ssh_access,
    tunnels,
    volumes,
)
from boxwright.cli.console import messages
from boxwright.cli.printing import printable, report
from boxwright.local.errors import LocalClusterError
from boxwright.sdk.errors import BoxwrightError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_IN_A_BOX = running, cells, files, tunnels, ssh, ssh_access, executions, prompts, approvals
for _module in (*_IN_A_BOX, boxes, snapshots, volumes, monitoring, images, mcp, access, nodes, cluster, doctor):
    app.add_typer(_module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("boxwright"))
        raise typer.Exit


@app.callback()
def root(
    invocation: typer.Context,
    namespace: options.Namespace = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """MicroVM sandboxes for AI agents, as Kubernetes resources."""
    invocation.obj = options.Connection(namespace, kubeconfig, context)


def _fill_closed_streams() -> None:
    """Or the next socket would take a closed stream's number, and be read or written as that stream."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def main() -> None:
    _fill_closed_streams()
    # As exceptions, these let a command tidy up: restore the terminal, or delete the box of `run --rm`.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="kubectl box" if os.path.basename(sys.argv[0]) == "kubectl-box" else None)
    except BoxwrightError as error:
        report(error)
        sys.exit(1)
    except (LocalClusterError, OSError) as error:
        messages.print("Error:", style="bold red", end=" ")
        messages.print("\n".join(map(printable, str(error).splitlines())))
        sys.exit(1)
