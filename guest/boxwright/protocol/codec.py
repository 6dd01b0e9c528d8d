"""Messages as JSON, checked against their type annotations on the way in.

Unknown fields are ignored and missing ones take their defaults, because a box can outlive the node agent that
started it.
"""

import json
import math
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from typing import Any, ClassVar, Generic, Literal, TypeVar, dataclass_transform

from boxwright.protocol import frames
from boxwright.protocol.errors import ProtocolError

_Check = Callable[[Any], Any]
_BY_NAME: dict[str, Any] = {}
_to_json = json.JSONEncoder(separators=(",", ":"), default=vars).encode


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Message:
    """Each subclass is a dataclass, and travels under its name."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _BY_NAME[cls.__name__] = dataclass(kw_only=True)(cls)


Reply = TypeVar("Reply", bound=Message)


class Request(Message, Generic[Reply]):
    """A message from the host. The guest's answer ends with a `Reply` or a `Failure`."""

    has_content: ClassVar[bool] = False

    @classmethod
    @cache
    def reply_type(cls) -> type[Reply]:
        (reply,) = typing.get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]
        return typing.cast(type[Reply], reply)


def encode(message: Message) -> bytes:
    """A whole frame."""
    payload = _to_json([type(message).__name__, message]).encode()
    return frames.header(frames.Kind.MESSAGE, len(payload)) + payload


def decode(payload: bytes) -> Message:
    try:
        name, fields = json.loads(payload.decode())
        return typing.cast(Message, _check_for(_BY_NAME[name])(fields))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ProtocolError(f"malformed message: {error!r:.200}") from None


def prepare_all() -> None:
    """Build every message's check now, and not at its first use."""
    for kind in _BY_NAME.values():
        _check_for(kind)


@cache
def _check_for(hint: Any) -> _Check:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return _require(hint, lambda value: value in arguments)
    if origin in (types.UnionType, typing.Union):
        present = _check_for(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is list:
        is_list, item = _check_for(list), _check_for(arguments[0])
        return lambda value: [item(each) for each in is_list(value)]
    if origin is dict:
        is_dict, item = _check_for(dict), _check_for(arguments[1])
        return lambda value: {key: item(each) for key, each in is_dict(value).items()}
    if is_dataclass(hint) and isinstance(hint, type):
        is_dict = _check_for(dict)
        hints = typing.get_type_hints(hint).items()
        checks = {name: _check_for(each) for name, each in hints if typing.get_origin(each) is not ClassVar}
        return lambda value: hint(**{key: checks[key](each) for key, each in is_dict(value).items() if key in checks})
    if hint is float:
        return _require(hint, lambda value: type(value) in (int, float) and math.isfinite(value))
    if hint is int:
        return _require(hint, lambda value: type(value) is int and abs(value) < 1 << 63)
    return _require(hint, lambda value: type(value) is hint)


def _require(hint: object, holds: Callable[[Any], bool]) -> _Check:
    def check(value: Any) -> Any:
        if not holds(value):
            raise TypeError(f"expected {hint}, got {type(value).__name__}")
        return value

    return check
