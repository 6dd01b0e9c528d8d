"""Commands that show how boxes are doing."""

import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boxwright.cli.options import Format, Output, Selector, duration, with_client
from boxwright.cli.printing import age, print_json, print_list, print_table, report, size
from boxwright.sdk.errors import BoxwrightError

if TYPE_CHECKING:
    from boxwright.sdk import Client

commands = typer.Typer()


@commands.command()
@with_client
def top(
    client: "Client",
    boxes: Annotated[list[str] | None, typer.Argument(metavar="BOX", help="Unless given, all that run.")] = None,
    selector: Selector = "",
    since: Annotated[float | None, duration("Also show the history of this long")] = None,
    output: Output = Format.table,
) -> None:
    """Show the CPU, memory and disk that boxes use."""
    from concurrent.futures import ThreadPoolExecutor

    def samples(name: str) -> list[dict[str, Any]] | None:
        try:
            now = client.boxes.ref(name).metrics(since=None if since is None else time.time() - since)
        except BoxwrightError as error:
            report(error)
            return None
        return [{"name": name, **each.model_dump(exclude={"history"})} for each in (*now.history, now)]

    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(samples, boxes or [box.name for box in client.boxes.list(selector, status="running")]))
    print_list(
        output,
        [row for rows in found for row in rows or []],
        {
            "NAME": lambda row: row["name"],
            "CPU": lambda row: f"{row['cpu_percent']:.0f}%",
            "MEMORY": lambda row: f"{size(row['memory_bytes'])}/{size(row['memory_limit_bytes'])}",
            "DISK": lambda row: f"{size(row['disk_bytes'])}/{size(row['disk_limit_bytes'])}",
            "PIDS": lambda row: row["pids"],
            "REFUSED": lambda row: row.get("egress", {}).get("refused"),
            **({"AGE": lambda row: age(row["time"])} if since else {}),
        },
    )
    raise typer.Exit(int(None in found))


@commands.command()
@with_client
def refusals(
    client: "Client", box: Annotated[str, typer.Argument(help="Its name or id.")], output: Output = Format.table
) -> None:
    """Show the last kinds of connections and look-ups that a box was refused, and why."""
    egress = client.boxes.get(box).info.details.egress
    print_list(
        output,
        egress.recent if egress else [],
        {
            "TARGET": lambda each: each.target or "(others)",
            "PROTOCOL": lambda each: each.protocol,
            "REASON": lambda each: each.reason,
            "COUNT": lambda each: each.count,
        },
    )


@commands.command()
@with_client
def events(
    client: "Client",
    box: Annotated[str | None, typer.Argument(help="Only the box of this name.")] = None,
    selector: Selector = "",
    output: Output = Format.table,
) -> None:
    """Follow boxes as they are created, change and are deleted."""
    for event in client.boxes.watch(selector, name=box):
        if output is Format.json:
            print_json(event, indent=None)
        elif event.box:
            print_table([[time.strftime("%H:%M:%S"), f"{event.type:7}", event.box.name, event.box.status]])
