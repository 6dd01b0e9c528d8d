"""Commands about who the user is, and API keys."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli.console import messages
from boxwright.cli.options import Format, Output, with_client
from boxwright.cli.printing import age, print_list, print_name, printable

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()
key_commands = typer.Typer(help="Create, list and revoke API keys. This needs a kubeconfig.", no_args_is_help=True)
commands.add_typer(key_commands, name="key")


@commands.command()
@with_client
def whoami(client: "Client", output: Output = Format.table) -> None:
    """Print whom the gateway takes you for."""
    me = client.me()
    print_name(output, me, me.sub)


@key_commands.command()
@with_client
def create(
    client: "Client",
    name: Annotated[str, typer.Argument(help="A name for the key.")],
    service_account: Annotated[str, typer.Option(help="The ServiceAccount whose rights it has.")],
    output: Output = Format.table,
) -> None:
    """Create a key, and print it this once."""
    key = client.keys.create(name, service_account=service_account)
    print_name(output, key, key.key)
    messages.print("Store the key now: the cluster keeps only its hash.")


@key_commands.command()
@with_client
def ls(client: "Client", output: Output = Format.table) -> None:
    """List keys."""
    print_list(
        output,
        client.keys.list(),
        {
            "NAME": lambda key: key.name,
            "SERVICEACCOUNT": lambda key: key.service_account,
            "PREFIX": lambda key: key.prefix,
            "AGE": lambda key: age(datetime.fromisoformat(key.created_at)),
        },
    )


@key_commands.command()
@with_client
def rm(client: "Client", names: Annotated[list[str], typer.Argument(metavar="NAME")]) -> None:
    """Revoke keys. They stop working within seconds."""
    for name in names:
        client.keys.revoke(name)
        print(printable(name))
