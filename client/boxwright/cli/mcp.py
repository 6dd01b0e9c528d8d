"""The command that serves the tools to an MCP client."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boxwright.cli.options import with_client

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()


@commands.command()
@with_client
def mcp(
    client: "Client",
    groups: Annotated[str | None, typer.Option(help="Offer only these groups, such as boxes,commands,files.")] = None,
    scope: Annotated[str | None, typer.Option(help="The model sees only the boxes made under this name.")] = None,
    boxes: Annotated[str, typer.Option(metavar="BOX,…", help="Lend it these boxes too.")] = "",
    all_boxes: Annotated[bool, typer.Option("--all-boxes", help="Let it use and delete every box.")] = False,
    public_ports: Annotated[bool, typer.Option("--public-ports", help="Let it expose ports to anyone.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Hold its commands until a person approves.")] = False,
    max_boxes: Annotated[int | None, typer.Option(help="How many boxes it may have, and how many snapshots.")] = None,
    spec: Annotated[Path | None, typer.Option(help="A YAML file with fields for the spec of its boxes.")] = None,
) -> None:
    """Serve boxes to an MCP client, on standard input and output."""
    import asyncio

    from mcp.server.stdio import stdio_server
    from pydantic import ValidationError

    from boxwright.api.tools import DEFAULT_SCOPE
    from boxwright.sdk.tools import AsyncToolbox, Policy
    from boxwright.sdk.tools.blocking import asynchronous_twin
    from boxwright.sdk.tools.mcp_server import mcp_server

    given = {
        "groups": groups,
        "scope": scope or DEFAULT_SCOPE,
        "boxes": boxes,
        "all_boxes": all_boxes,
        "public_ports": public_ports,
        "approve": approve,
        "max_boxes": max_boxes,
        "spec": spec and _read_spec(spec),
    }
    try:
        policy = Policy.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise typer.BadParameter(fault["msg"], param_hint=f"--{fault['loc'][0]}".replace("_", "-")) from None

    async def serve() -> None:
        async with asynchronous_twin(client) as twin:
            server = mcp_server(AsyncToolbox(twin, policy))
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())

    # An exception could not end it, since the thread that reads stdin would be waited for.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    asyncio.run(serve())


def _read_spec(path: Path) -> dict[str, Any]:
    import yaml

    try:
        fields = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise typer.BadParameter(str(error), param_hint="--spec") from None
    if not isinstance(fields, dict) or "spec" in fields:
        raise typer.BadParameter("it must hold only what goes below a Box's `spec`", param_hint="--spec")
    return fields
