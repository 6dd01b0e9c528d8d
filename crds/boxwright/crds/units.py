"""Sizes, durations and file modes: typed as people do in YAML, held as bytes, seconds and permission bits."""

import math
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

from boxwright.crds.schema import Rule

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40

_BYTES = {"Ti": TIB, "Gi": GIB, "Mi": MIB, "Ki": KIB, "T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3, "": 1}
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "ms": 1, "m": 60_000, "s": 1000}

_NUMBER = "[0-9]+(?:[.][0-9]+)?"
_QUANTITY = f"({_NUMBER})([KMGT]i|[kMGT])?"
_DURATION_PART = f"({_NUMBER})({'|'.join(_MILLISECONDS)})"
_DURATION = f"(?:{_NUMBER}(?:{'|'.join(_MILLISECONDS)}))+|[0-9]+"
_MODE = "(?:0o?)?[0-7]{3,4}"

_QUANTITY_HINT = "write a size such as 512Mi, 1.5Gi or 2G, with no B; note that 512m would mean 0.512 bytes"


def parse_quantity(value: int | str) -> int:
    """Bytes in a Kubernetes quantity, rounded up."""
    match = re.fullmatch(_QUANTITY, str(value))
    if not match:
        raise ValueError(f"{value!r} is not a size: {_QUANTITY_HINT}")
    return math.ceil(Decimal(match[1]) * _BYTES[match[2] or ""])


def format_quantity(size: int) -> str:
    """The quantity that means exactly `size`, in the largest unit that divides it."""
    suffix = max((suffix for suffix, unit in _BYTES.items() if size % unit == 0), key=_BYTES.__getitem__)
    return f"{size // _BYTES[suffix]}{suffix}" if size else "0"


def approximate_quantity(size: int) -> str:
    """A size for people to read, such as 1.4Gi."""
    suffix = next((suffix for suffix in ("Ti", "Gi", "Mi", "Ki") if size >= _BYTES[suffix]), "")
    return f"{round(size / _BYTES[suffix], 1):g}{suffix}"


def parse_duration(value: float | str) -> float:
    """Seconds in a duration such as 90s or 1h30m. A bare number counts seconds."""
    if isinstance(value, int | float) and value >= 0:
        return float(value)
    text = str(value)
    if not re.fullmatch(_DURATION, text):
        raise ValueError(f"{value!r} is not a duration: write one such as 500ms, 90s, 1h30m or 7d")
    if text.isdigit():
        return float(text)
    parts = re.findall(_DURATION_PART, text)
    return float(sum(Decimal(number) * _MILLISECONDS[unit] for number, unit in parts) / 1000)


def format_duration(seconds: float) -> str:
    rest = round(seconds * 1000)
    parts = []
    for unit in ("h", "m", "s", "ms"):
        count, rest = divmod(rest, _MILLISECONDS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def parse_mode(value: int | str) -> int:
    """Permission bits. A string is octal; a number is the bits themselves, as YAML reads an unquoted 0644."""
    if isinstance(value, int) and 0 <= value <= 0o7777:
        return value
    if not isinstance(value, str) or not re.fullmatch(_MODE, value):
        raise ValueError(f'{value!r} is not a file mode: write octal digits in quotes, such as "0644"')
    return int(value, 8)


def int_or_string(max_length: int, **keywords: Any) -> WithJsonSchema:
    return WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": max_length, **keywords})


Quantity = Annotated[
    int,
    BeforeValidator(parse_quantity),
    PlainSerializer(format_quantity, when_used="json"),
    int_or_string(24),
    Rule(f"string(self).matches('^{_QUANTITY}$')", _QUANTITY_HINT),
]

Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
    int_or_string(32),
    Rule(
        f"string(self).matches('^({_DURATION})$') && string(self).matches('[1-9]')",
        "write a duration above zero, such as 500ms, 90s, 1h30m or 7d",
    ),
]

FileMode = Annotated[
    int,
    BeforeValidator(parse_mode),
    PlainSerializer(lambda bits: f"{bits:04o}", when_used="json"),
    int_or_string(6),
    # YAML hands over an unquoted 0644 as 420, but 644 as 644. The listed numbers are far likelier to be octal
    # digits that lack their zero than the odd modes they would stand for.
    Rule(
        f"type(self) == int ? self >= 0 && self <= 511 && !(self in [400, 440, 444, 500]) : self.matches('^{_MODE}$')",
        'write octal digits in quotes, such as "0644"',
    ),
]


def at_least(minimum: str) -> Rule:
    """A lower bound for a `Quantity`, which leaves malformed ones to that type's own rule."""
    return Rule(
        f"!string(self).matches('^{_QUANTITY}$') || !quantity(string(self)).isLessThan(quantity('{minimum}'))",
        f"must be at least {minimum}; a number with no unit counts bytes",
    )
