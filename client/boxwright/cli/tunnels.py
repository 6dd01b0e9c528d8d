"""Commands that reach the servers in a box."""

import signal
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from boxwright.cli.options import BoxName, Format, Output, duration, with_client
from boxwright.cli.printing import print_list, print_name, report

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()

Address = Annotated[str | None, typer.Option(help="The address in the box. Unless given, wherever the port is open.")]


@commands.command()
@with_client
def forward(
    client: "Client",
    box: BoxName,
    pairs: Annotated[
        list[str],
        typer.Argument(metavar="LOCAL:GUEST", help="LOCAL is a port (0 for any), HOST:PORT, or a path with a slash."),
    ],
    udp: Annotated[bool, typer.Option("--udp", help="Forward UDP, not TCP.")] = False,
    address: Address = None,
) -> None:
    """Listen on this machine for ports of a box, until interrupted."""
    with ExitStack() as stack:
        for local, port in [_parse_pair(pair) for pair in pairs]:
            forwarding = client.boxes.ref(box).forward(
                port, local, protocol="UDP" if udp else "TCP", address=address, on_error=report
            )
            here = stack.enter_context(forwarding).address
            print(f"Forwarding {here if isinstance(here, str) else f'{here[0]}:{here[1]}'} to port {port}", flush=True)
        signal.pause()


@commands.command()
@with_client
def expose(
    client: "Client",
    box: BoxName,
    port: Annotated[int, typer.Argument(help="The port in the box.")],
    protocol: Annotated[Literal["HTTP", "TCP", "UDP"], typer.Option(case_sensitive=False)] = "HTTP",
    public: Annotated[bool, typer.Option("--public", help="Admit everyone who can reach the gateway.")] = False,
    published_port: Annotated[int | None, typer.Option(help="The gateway's port, for public TCP or UDP.")] = None,
    address: Address = None,
    expires: Annotated[float, duration("How long a private tunnel's link works")] = "1h",  # type: ignore[assignment]
    output: Output = Format.table,
) -> None:
    """Make a tunnel to a port of a box, and print its URL."""
    tunnel = client.boxes.ref(box).expose(
        port, protocol=protocol, public=public, published_port=published_port, address=address, link_seconds=expires
    )
    print_name(output, tunnel, tunnel.url or "")


@commands.command()
@with_client
def tunnels(client: "Client", box: BoxName, output: Output = Format.table) -> None:
    """List a box's tunnels."""
    print_list(
        output,
        client.boxes.ref(box).tunnels(),
        {
            "NAME": lambda row: row.name,
            "PORT": lambda row: row.port,
            "PROTOCOL": lambda row: row.protocol,
            "VISIBILITY": lambda row: row.visibility,
            "READY": lambda row: row.ready,
            "URL": lambda row: row.url,
        },
    )


@commands.command()
@with_client
def withdraw(
    client: "Client",
    box: BoxName,
    tunnel: Annotated[str, typer.Argument(help="A tunnel's name, or a port in the box for all tunnels to it.")],
) -> None:
    """Delete a tunnel, cutting its connections and voiding its links."""
    handle = client.boxes.ref(box)
    for name in [each.name for each in handle.tunnels() if str(each.port) == tunnel] or [tunnel]:
        handle.withdraw(name)
        print(name)


def _parse_pair(pair: str) -> tuple[tuple[str, int] | str, int]:
    local, _, guest = pair.rpartition(":")
    host, _, port = (local or guest).rpartition(":")
    if not guest.isdecimal() or not ("/" in local or port.isdecimal()):
        raise typer.BadParameter(f"{pair!r} is not LOCAL:GUEST, such as 8080:80 or ./db.sock:5432")
    return local if "/" in local else (host.strip("[]") or "127.0.0.1", int(port)), int(guest)
