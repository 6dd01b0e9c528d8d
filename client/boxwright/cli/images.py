"""Commands about images and registry logins."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli.console import messages, step, transfer
from boxwright.cli.options import Format, OnlyJson, Output, variables, with_client
from boxwright.cli.printing import age, print_json, print_list, print_name, printable, size, warn
from boxwright.sdk.errors import NotFoundError

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()
image_commands = typer.Typer(help="List, pull, build, load, warm and remove images.", no_args_is_help=True)
commands.add_typer(image_commands, name="image")

ImageName = Annotated[str, typer.Argument(metavar="IMAGE", help="A name, reference or repository.")]
Registry = Annotated[str, typer.Argument(metavar="HOST[/PREFIX]", help="A registry, or a path within it.")]


@image_commands.command()
@with_client
def ls(client: "Client", output: Output = Format.table) -> None:
    """List the namespace's images, and the presets."""
    print_list(
        output,
        client.images.list(),
        {
            "NAME": lambda image: image.name,
            "REFERENCE": lambda image: image.reference,
            "DIGEST": lambda image: image.id.partition(":")[2][:12],
            "SIZE": lambda image: size(image.size_bytes),
            "BOXES": lambda image: image.used_by_count,
            "SPARES": lambda image: f"{image.spares}/{sum(each.count for each in image.warm)}",
            "AGE": lambda image: age(image.cached_at),
            "STATUS": lambda image: "ready" if image.ready else image.message,
        },
    )


@image_commands.command()
@with_client
def inspect(client: "Client", image: ImageName, output: OnlyJson = Format.json) -> None:
    """Print an image's versions, aliases and users, as JSON."""
    print_json(client.images.get(image))


@image_commands.command()
@with_client
def pull(
    client: "Client",
    reference: Annotated[str, typer.Argument(help="Such as python:3.12-slim.")],
    name: Annotated[str | None, typer.Option(help="Its name in the cluster.")] = None,
    output: Output = Format.table,
) -> None:
    """Look a tag up afresh, and have a node pull the image."""
    with step(f"Pulling {printable(reference)}"):
        image = client.images.pull(reference, name=name)
    print_name(output, image, image.name)


@image_commands.command()
@with_client
def load(
    client: "Client",
    archive: Annotated[Path, typer.Argument(help="From `docker save`, or an OCI archive; - for standard input.")],
    name: Annotated[str, typer.Argument(help="Its name in the cluster.")],
    output: Output = Format.table,
) -> None:
    """Load an image from a file."""
    with transfer(printable(str(archive))) as progress:
        image = client.images.load("/dev/stdin" if str(archive) == "-" else archive, name, progress=progress)
    print_name(output, image, image.name)


@image_commands.command()
@with_client
def build(
    client: "Client",
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The folder that COPY takes from.")],
    name: Annotated[str, typer.Option("--name", "--tag", "-t", help="Its name in the cluster.")],
    file: Annotated[Path | None, typer.Option("--file", "-f", help="The Dockerfile, if not the folder's.")] = None,
    build_arg: Annotated[list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="A value for an ARG.")] = None,
    target: Annotated[str | None, typer.Option(help="The stage to build, if not the last.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Run every step anew.")] = False,
    push: Annotated[str | None, typer.Option(metavar="REFERENCE", help="Push the result to a registry.")] = None,
    size: Annotated[str | None, typer.Option(help="Of the builder: small, medium (the default) or large.")] = None,
    timeout: Annotated[str | None, typer.Option(help="How long it may take, if not 1h.")] = None,
    ttl: Annotated[str | None, typer.Option(help="Delete the image after this long, once no box uses it.")] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Do not wait for the build.")] = False,
    output: Output = Format.table,
) -> None:
    """Build an image from a Dockerfile, in a throwaway box."""
    image = client.images.build(
        name,
        folder,
        dockerfile=file,
        on_log=lambda line: messages.print(_plain(line)),
        wait=not detach,
        args=variables(build_arg),
        target=target,
        no_cache=no_cache,
        push=push,
        size=size,
        timeout=timeout,
        ttl=ttl,
    )
    if image.build and image.build.place == "node" and not detach:
        warn("The image is on one node alone, where all its boxes will run. A bucket or --push gives it to every node.")
    print_name(output, image, image.name)


@image_commands.command()
@with_client
def logs(client: "Client", name: Annotated[str, typer.Argument(metavar="IMAGE")]) -> None:
    """Print the output of an image's latest build, and follow it to its end."""
    for line in client.images.logs(name):
        print(_plain(line), flush=True)


def _plain(line: str) -> str:
    return printable(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", line).expandtabs())


@image_commands.command()
@with_client
def warm(
    client: "Client",
    image: ImageName,
    count: Annotated[int, typer.Argument(min=0, help="How many. 0 keeps none.")],
    size: Annotated[str, typer.Option(help="small, medium or large.")] = "small",
    output: Output = Format.table,
) -> None:
    """Keep spare VMs of an image running, for new boxes to take."""
    found = client.images.get(image)
    counts = {str(each.size): each.count for each in found.warm} | {size: count}
    changed = client.images.update(found.name, warm={key: each for key, each in counts.items() if each}, wait=0)
    print_name(output, changed, changed.name)


@image_commands.command()
@with_client
def start(
    client: "Client",
    image: ImageName,
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The app.")] = None,
    port: Annotated[int | None, typer.Option(help="It is ready when this port accepts a connection.")] = None,
    check: Annotated[str | None, typer.Option(help="Or when this shell command succeeds.")] = None,
    timeout: Annotated[str | None, typer.Option(help="How long it may take, if not 5m.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Have no app running in new boxes.")] = False,
    output: Output = Format.table,
) -> None:
    """Have an app already running in each new box of an image."""
    given = {name: value for name, value in (("port", port), ("command", check)) if value is not None}
    if (command or given or timeout) if remove else not (command and len(given) == 1):
        raise typer.BadParameter("give a command and one of --port and --check, or else only --remove")
    app = None if remove else {"command": command, "readiness": given, "timeout": timeout}
    with step(f"Preparing {printable(image)}"):
        changed = client.images.update(image, start=app)
    print_name(output, changed, changed.name)


@image_commands.command()
@with_client
def tag(
    client: "Client",
    image: ImageName,
    alias: Annotated[str, typer.Argument(help="The new name.")],
    digest: Annotated[str | None, typer.Option(help="One of its versions, if not the newest.")] = None,
    output: Output = Format.table,
) -> None:
    """Give an image's present version another name, which stays with that version."""
    print_name(output, client.images.add_alias(image, alias, digest=digest), alias)


@image_commands.command()
@with_client
def rm(client: "Client", images: Annotated[list[str], typer.Argument(metavar="IMAGE")]) -> None:
    """Remove images that no box uses, with their aliases."""
    for image in images:
        client.images.remove(image)
        print(printable(image))


@image_commands.command()
@with_client
def usage(client: "Client", output: Output = Format.table) -> None:
    """Count the namespace's images."""
    found = client.images.usage()
    print_name(output, found, f"{found.count} of {found.limit} images, {size(found.known_bytes)}")


@commands.command()
@with_client
def login(
    client: "Client",
    registry: Registry,
    username: Annotated[str | None, typer.Option("--username", "-u", help="Unless given, no password is used.")] = None,
    password_stdin: Annotated[bool, typer.Option("--password-stdin", help="Read the password from stdin.")] = False,
    ca: Annotated[Path | None, typer.Option(help="Certificates to trust, in PEM.")] = None,
    plain_http: Annotated[bool, typer.Option("--plain-http", help="Send everything unprotected.")] = False,
    search: Annotated[bool, typer.Option("--search", help="Seek images here that name no registry.")] = False,
    push: Annotated[bool, typer.Option("--push", help="Let the namespace's builds push here.")] = False,
    output: Output = Format.table,
) -> None:
    """Let the namespace's boxes pull from a registry."""
    host, _, prefix = registry.partition("/")
    password = None
    if password_stdin:
        password = sys.stdin.read().removesuffix("\n")
    elif username:
        password = typer.prompt("Password", hide_input=True, err=True)
    added = client.registries.add(
        host,
        prefix=prefix,
        username=username,
        password=password,
        transport="http" if plain_http else "https",
        ca=ca.read_text() if ca else None,
        search=search,
        push=push,
    )
    if not added.ready and added.message:
        warn(added.message)
    print_name(output, added, added.id)


@commands.command()
@with_client
def logout(client: "Client", registry: Registry) -> None:
    """Remove a registry login."""
    host, _, prefix = registry.partition("/")
    place = (host, prefix.strip("/"))
    found = [
        each for each in client.registries.list() if (each.registry_host, each.repository_prefix.strip("/")) == place
    ]
    if not found:
        raise NotFoundError(f"there is no login for {registry}", suggestion="`boxwright logins` lists them.")
    for each in found:
        client.registries.remove(each.id)


@commands.command()
@with_client
def logins(client: "Client", output: Output = Format.table) -> None:
    """List registry logins."""
    print_list(
        output,
        client.registries.list(),
        {
            "REGISTRY": lambda each: f"{each.registry_host}/{each.repository_prefix}".rstrip("/"),
            "USERNAME": lambda each: each.username,
            "AGE": lambda each: age(each.created_at),
            "STATUS": lambda each: "ready" if each.ready else each.message,
        },
    )
