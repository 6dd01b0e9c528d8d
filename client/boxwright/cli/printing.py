"""Results on standard output. Any text may come from a box, which must not get to control the terminal."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from boxwright.cli.console import messages
from boxwright.cli.options import Format
from boxwright.sdk.errors import BoxwrightError

T = TypeVar("T")
_LONGEST_CELL = 260


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_json(value: object, *, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent, default=_plain), flush=True)


def _plain(value: Any) -> Any:
    return vars(value) if dataclasses.is_dataclass(value) else value.model_dump(mode="json", by_alias=True)


def print_name(output: Format, value: object, name: str) -> None:
    if output is Format.json:
        print_json(value)
    else:
        print(printable(name), flush=True)


def print_list(output: Format, values: Sequence[T], columns: Mapping[str, Callable[[T], object]]) -> None:
    if output is Format.json:
        print_json(values)
    else:
        print_table([columns, *([cell(value) for cell in columns.values()] for value in values)])


def print_table(rows: Iterable[Iterable[object]]) -> None:
    """Plain columns, as kubectl prints them, so that awk can take them apart."""
    texts = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        print("   ".join(map(str.ljust, row, widths)).rstrip(), flush=True)


def _cell(value: object) -> str:
    text = "-" if value in (None, "") else printable(str(value))
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."


def age(moment: datetime | float) -> str:
    seconds = datetime.now(UTC).timestamp() - (moment.timestamp() if isinstance(moment, datetime) else moment)
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def size(count: int | None) -> str | None:
    from boxwright.crds.units import approximate_quantity

    return None if count is None else approximate_quantity(count)


def warn(text: str) -> None:
    messages.print(f"Warning: {printable(text)}", style="yellow")


def report(error: BoxwrightError) -> None:
    messages.print("Error:", style="bold red", end=" ")
    messages.print(printable(f"{error.message} ({error.code})"))
    if error.suggestion:
        messages.print(printable(error.suggestion))
