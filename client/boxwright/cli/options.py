"""Options that many commands share, and the decorator that gives a command its client."""

import dataclasses
import inspect
import os
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer


class Format(StrEnum):
    table = "table"
    json = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
OnlyJson = Annotated[Format, typer.Option("--output", "-o", hidden=True)]  # So that `-o json` is never an error.
BoxName = Annotated[str, typer.Argument(metavar="BOX", help="A box's name or id.")]
BoxNames = Annotated[list[str], typer.Argument(metavar="BOX", help="Names or ids.")]
Selector = Annotated[str, typer.Option("--selector", "-l", help="Only boxes with these labels, such as team=a.")]
Env = Annotated[
    list[str] | None,
    typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="Set a variable. With no value, pass on your own."),
]
Interactive = Annotated[bool, typer.Option("--interactive", "-i", help="Pass on your standard input.")]
User = Annotated[str | None, typer.Option("--user", "-u", help="A user or user:group, by name or id.")]
Workdir = Annotated[str | None, typer.Option("--workdir", "-w", help="The working folder.")]

_connection_option = partial(typer.Option, rich_help_panel="Connection")
Namespace = Annotated[str | None, _connection_option("--namespace", "-n", help="The namespace to use.")]
Kubeconfig = Annotated[Path | None, _connection_option(help="The kubeconfig to use.")]
Context = Annotated[str | None, _connection_option(help="The kubeconfig's context to use.")]


def variables(entries: list[str] | None) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in entries or [])
    return {name: value if given else os.environ[name] for name, given, value in pairs if given or name in os.environ}


def _seconds(text: str) -> float:
    from boxwright.crds.units import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def duration(help: str) -> Any:
    return typer.Option(parser=_seconds, metavar="DURATION", help=f"{help}, such as 90s or 5m.")


@dataclasses.dataclass
class Connection:
    namespace: Namespace = None
    kubeconfig: Kubeconfig = None
    context: Context = None


def with_client(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command its `client`, and the options that choose it.

    Any parameter that is a dataclass is a group of options too: it stands for its fields.
    """
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: Connection if name == "client" else each.annotation for name, each in own.items()}
    groups = {name: group for name, group in groups.items() if dataclasses.is_dataclass(group)}

    def command(invocation: typer.Context, **given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
        from boxwright.sdk import Client

        # As with kubectl, these may also come before the command's name.
        chosen = vars(invocation.obj) | {name: value for name, value in vars(given["client"]).items() if value}
        with Client(**chosen) as given["client"]:
            function(**given)

    parameters = [inspect.Parameter("invocation", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    parameters += [each for name, each in own.items() if name not in groups]
    parameters += [each for group in groups.values() for each in inspect.signature(group).parameters.values()]
    signature = inspect.Signature([each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters])
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__signature__ = signature  # type: ignore[attr-defined]
    return command
