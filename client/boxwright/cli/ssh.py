"""Commands that point OpenSSH at a box, by way of the gateway's API."""

import hashlib
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli.options import BoxName, with_client
from boxwright.sdk.errors import ConfigurationError

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()

Login = Annotated[
    str | None, typer.Option("--login", "-l", help="An account, or any user in the box, if not the box's own.")
]


@commands.command()
@with_client
def ssh(
    client: "Client",
    box: BoxName,
    command: Annotated[
        list[str] | None, typer.Argument(help="A program and its arguments, or one line for the shell.")
    ] = None,
    login: Login = None,
    tty: Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")] = False,
    local: Annotated[list[str] | None, typer.Option("-L", help="Forward a local port, as ssh does.")] = None,
    remote: Annotated[list[str] | None, typer.Option("-R", help="Forward a port in the box, as ssh does.")] = None,
    only_forward: Annotated[bool, typer.Option("-N", help="Only forward ports.")] = False,
    identity: Annotated[list[str] | None, typer.Option("-i", help="The private key of an account.")] = None,
    option: Annotated[list[str] | None, typer.Option("-o", help="Any option of ssh_config.")] = None,
    config: Annotated[str | None, typer.Option("-F", help="The file to read in place of ~/.ssh/config.")] = None,
) -> None:
    """Open a shell or run a command with OpenSSH. With the right to run commands, you need no key."""
    if not (program := shutil.which("ssh")):
        raise ConfigurationError("there is no ssh in PATH", suggestion="Install OpenSSH, or use `boxwright exec -it`.")
    host, settings = _host(client, box, login)
    ours = [f"{name}={value}" for name, value in settings.items()]
    valued = {"-o": [*ours, *(option or [])], "-L": local, "-R": remote, "-i": identity, "-F": config and [config]}
    arguments = [word for flag, values in valued.items() for value in values or [] for word in (flag, value)]
    arguments += ["-tt"] * tty + ["-N"] * only_forward
    line = [shlex.join(command)] if command and len(command) > 1 else command or []
    os.execv(program, ["ssh", *arguments, "--", host, *line])


@commands.command()
@with_client
def ssh_config(client: "Client", box: BoxName, login: Login = None) -> None:
    """Print a Host block for ~/.ssh/config, so that ssh, scp, sftp, rsync and editors reach BOX.NAMESPACE."""
    host, settings = _host(client, box, login)
    print(f"Host {host}", *(f"  {name} {value}" for name, value in settings.items()), sep="\n")


@commands.command()
@with_client
def ssh_proxy(client: "Client", box: BoxName) -> None:
    """Join standard input and output to a box's SSH server, as a ProxyCommand."""
    client.boxes.ref(box).ssh.proxy(sys.stdin.fileno(), sys.stdout.fileno())


def _host(client: "Client", box: str, login: str | None) -> tuple[str, dict[str, str]]:
    """The host key comes from the API, so ssh can insist on it and never has to ask."""
    from boxwright.api.ssh import OWN_USER_LOGIN

    status = client.boxes.ref(box).ssh.status()
    if not status.host_public_key:
        raise ConfigurationError(status.problems[-1], suggestion="Fix the box's own host key, or remove it.")
    chosen = {
        "namespace": client.namespace(),
        "kubeconfig": client.settings.kubeconfig,
        "context": client.settings.context,
    }
    if kubeconfig := chosen["kubeconfig"]:
        chosen["kubeconfig"] = os.path.abspath(kubeconfig)
    flags = [f"--{name}={value}" for name, value in chosen.items() if value]
    return status.host_alias, {
        "User": _quoted(login or OWN_USER_LOGIN),
        "ProxyCommand": shlex.join([os.path.abspath(sys.argv[0]), "ssh-proxy", *flags, "--", box]).replace("%", "%%"),
        "UserKnownHostsFile": _quoted(str(_known_hosts(status.host_public_key)).replace("%", "%%")),
        "GlobalKnownHostsFile": "none",
        "StrictHostKeyChecking": "yes",
        "UpdateHostKeys": "no",
    }


def _known_hosts(key: str) -> Path:
    """A file for each key, which therefore never changes."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "boxwright-ssh")
    path = folder / hashlib.sha256(key.encode()).hexdigest()[:32]
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(f"* {key}\n")
        draft.replace(path)
    return path


def _quoted(value: str) -> str:
    if not value.isprintable():
        raise typer.BadParameter(f"{value!r} cannot go into ssh's configuration")
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
