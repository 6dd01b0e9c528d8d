"""Why a request was not carried out."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class DesktopError(Exception):
    exit_code = 1


class BadRequestError(DesktopError):
    """Nothing was done."""

    exit_code = 2


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise BadRequestError(f"{name} must be a whole number from {least} to {most}, not {value!r:.40}")
    return value


def choice(name: str, value: object, choices: Mapping[str, T]) -> T:
    if not (isinstance(value, str) and value in choices):
        raise BadRequestError(f"{name} must be one of {', '.join(choices)}, not {value!r:.40}")
    return choices[value]
