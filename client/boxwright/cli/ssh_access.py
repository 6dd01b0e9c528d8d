"""Commands that say who may log in to a box over SSH."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boxwright.cli.options import BoxName, Format, Output, User, with_client
from boxwright.cli.printing import print_json, print_table, warn

if TYPE_CHECKING:
    from boxwright.api.ssh import SshStatus
    from boxwright.sdk import Client

commands = typer.Typer()
access_commands = typer.Typer(help="Configure, inspect, disable and enable a box's SSH.", no_args_is_help=True)
commands.add_typer(access_commands, name="ssh-access")


def _file(name: str, help: str) -> Any:
    return typer.Option(name, exists=True, dir_okay=False, help=help)


@access_commands.command()
@with_client
def configure(
    client: "Client",
    box: BoxName,
    login: Annotated[list[str] | None, typer.Option(help="An account's name. Several share the other options.")] = None,
    keys: Annotated[list[Path] | None, _file("--authorized-key", "A .pub file, or a file of several keys.")] = None,
    ca: Annotated[Path | None, _file("--ca", "The public key of a certificate authority.")] = None,
    principal: Annotated[str | None, typer.Option(help="What a certificate must name, if not the login.")] = None,
    user: User = None,
    host_key: Annotated[Path | None, _file("--host-key", "A private key, to be the box's own host key.")] = None,
    host_key_secret: Annotated[str | None, typer.Option(help="Or a Secret that holds one.")] = None,
    output: Output = Format.table,
) -> None:
    """Replace the box's accounts and host key, and enable SSH. With no options, remove them."""
    if not login and (keys or ca or user):
        raise typer.BadParameter("name the account that this is for", param_hint="--login")
    if principal and not ca:
        raise typer.BadParameter("it needs --ca", param_hint="--principal")
    shared = {"user": user, "authorized_keys": [_read(path) for path in keys or []]}
    authority = ca and _read(ca)
    accounts = [
        {"login": name, **shared, "ca": {"public_key": authority, "principal": principal or name} if ca else None}
        for name in login or []
    ]
    private_key = _read(host_key) if host_key else None
    ssh = client.boxes.ref(box).ssh
    _show(output, ssh.configure(accounts, host_private_key=private_key, host_key_secret=host_key_secret))


@access_commands.command()
@with_client
def status(client: "Client", box: BoxName, output: Output = Format.table) -> None:
    """Print the host key's fingerprint, the address and the accounts."""
    _show(output, client.boxes.ref(box).ssh.status())


@access_commands.command()
@with_client
def disable(client: "Client", box: BoxName, output: Output = Format.table) -> None:
    """Refuse all SSH and cut what is open. The accounts are kept."""
    _show(output, client.boxes.ref(box).ssh.disable())


@access_commands.command()
@with_client
def enable(client: "Client", box: BoxName, output: Output = Format.table) -> None:
    """Undo `disable`."""
    _show(output, client.boxes.ref(box).ssh.enable())


def _read(path: Path) -> str:
    return path.read_text(errors="replace")


def _show(output: Format, found: "SshStatus") -> None:
    for problem in found.problems:
        warn(problem)
    if output is Format.json:
        print_json(found)
        return
    facts = str(found.enabled).lower(), found.generation, found.listen_address, found.host_key_fingerprint
    print_table([("ENABLED", "GENERATION", "ADDRESS", "FINGERPRINT"), facts])
    if found.accounts:
        print()
        rows = [(each.username, each.user, len(each.key_fingerprints), each.principal) for each in found.accounts]
        print_table([("USERNAME", "RUNS-AS", "KEYS", "PRINCIPAL"), *rows])
