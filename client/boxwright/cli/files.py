"""The command that copies files."""

import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boxwright.cli.console import transfer
from boxwright.cli.options import Format, Output, with_client
from boxwright.cli.printing import print_json, printable, warn
from boxwright.cli.terminal import write_all

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()

_IN_A_BOX = re.compile(r"([a-z0-9][-.a-z0-9]*):(.*)", re.DOTALL)


@commands.command()
@with_client
def cp(
    client: "Client",
    source: Annotated[str, typer.Argument(help="A local path, BOX:PATH, or - for standard input.")],
    destination: Annotated[str, typer.Argument(help="BOX:PATH, a local path, or - for standard output.")],
    overwrite: Annotated[bool, typer.Option(help="Whether a file that exists is replaced, or is an error.")] = True,
    follow_symlinks: Annotated[bool, typer.Option("--follow-symlinks", "-L", help="Copy what links point at.")] = False,
    include_parent: Annotated[bool, typer.Option(help="Whether to copy a folder itself, or only its entries.")] = True,
    user: Annotated[str | None, typer.Option("--user", "-u", help="Who owns what is copied in.")] = None,
    output: Output = Format.table,
) -> None:
    """Copy a file or tree into or out of a box, as `cp -r` would."""
    inward, outward = _IN_A_BOX.fullmatch(destination), _IN_A_BOX.fullmatch(source)
    if (inward and outward) or not (remote := inward or outward):
        raise typer.BadParameter("exactly one side must be BOX:PATH. Write a local name that has a colon as ./NAME")
    files, path = client.boxes.ref(remote[1]).files, remote[2] or "."
    if source == "-":
        if not overwrite:
            raise typer.BadParameter("standard input always replaces the file", param_hint="--no-overwrite")
        return files.write(path, sys.stdin.buffer, user=user)
    if destination == "-":
        for chunk in files.stream(path):
            write_all(sys.stdout.fileno(), chunk)
        return None

    how: dict[str, Any] = {"overwrite": overwrite, "follow_symlinks": follow_symlinks, "include_parent": include_parent}
    with transfer(printable(source)) as progress:
        if inward:
            copied = files.upload(source, path, user=user, progress=progress, **how)
        else:
            copied = files.download(path, destination, progress=progress, **how)
    for name in copied.skipped:
        warn(f"left out {name}, which is a special file or a link that leads out of the tree")
    if output is Format.json:
        print_json(copied)
    return None
