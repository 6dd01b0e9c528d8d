"""The command that runs code in a box's interpreter."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boxwright.cli import terminal
from boxwright.cli.options import BoxName, Env, Format, Output, duration, variables, with_client
from boxwright.cli.printing import print_json

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()


@commands.command()
@with_client
def code(
    client: "Client",
    box: BoxName,
    file: Annotated[Path | None, typer.Argument(help="A local script. With neither this nor -c, stdin.")] = None,
    source: Annotated[str | None, typer.Option("-c", help="The code itself.")] = None,
    language: Annotated[str | None, typer.Option("--language", "-l", help="If not the file's, or python.")] = None,
    timeout: Annotated[float | None, duration("Interrupt the cell after this long")] = None,
    env: Env = None,
    output: Output = Format.table,
) -> None:
    """Run code in a box of the preset `code`. Its variables are kept for the next call."""
    from boxwright.api.languages import language_of

    if file and source is not None:
        raise typer.BadParameter("give a file or -c, and not both")
    try:
        if source is None:
            source = (file.read_bytes() if file else sys.stdin.buffer.read()).decode("utf-8-sig")
    except ValueError as error:
        raise typer.BadParameter(f"the code must be UTF-8: {error}") from None
    options: dict[str, Any] = {"language": language or language_of(str(file)), "timeout": timeout}
    cell = client.boxes.ref(box).stream_code(source, env=variables(env), **options)
    if output is Format.json:
        result = cell.wait()
        print_json(asdict(result) | {"results": [{"main": one.main, "formats": one.formats} for one in result.results]})
    else:
        try:
            for piece in cell:
                stream = sys.stderr if getattr(piece, "stream", None) == "stderr" else sys.stdout
                print(piece, end="", file=stream, flush=True)
        except (KeyboardInterrupt, SystemExit, BrokenPipeError):
            cell.interrupt()
            raise
        if (result := cell.wait()).error:
            print(result.error.traceback.rstrip(), file=sys.stderr)
    raise typer.Exit(terminal.TIMED_OUT if result.timed_out else 1 if result.error else 0)
