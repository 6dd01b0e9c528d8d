"""Turns keywords into a Box's spec, and labels into a selector. It reads the model, so new fields just work."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.alias_generators import to_camel, to_snake

from boxwright.api.snapshots import SnapshotInfo
from boxwright.crds.box import BoxSpec
from boxwright.crds.build import Build
from boxwright.crds.image import ImageSpec
from boxwright.crds.resource import NameRef
from boxwright.crds.shape import Resources
from boxwright.crds.units import format_duration
from boxwright.crds.volume import VolumeSpec
from boxwright.sdk.errors import InvalidArgumentError

# The fields of these may stand alone: `ttl="10m"` for `lifecycle={"ttl": "10m"}`.
_GROUPS = ("lifecycle", "resources")
# These lists may be given as a mapping from the first key to the second.
_PAIRS = {"env": ("name", "value"), "files": ("path", "content"), "warm": ("size", "count")}
_DURATIONS = {"ttl", "timeout", "idle_timeout", "remove_after", "refresh_interval"}


def spec_from(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Names may be in snake case, at any depth. Unknown ones are passed on, for the cluster to judge."""
    fields = dict(keywords)
    for group in _GROUPS:
        known = model.model_fields if (model := _model_of(BoxSpec, group)) else {}
        if members := {name: fields.pop(name) for name in keywords if to_snake(name) in known}:
            fields[group] = {**(fields.get(group) or {}), **members}
    if isinstance(volumes := fields.get("volumes"), Mapping):
        fields["volumes"] = [_mount(path, volume) for path, volume in volumes.items()]
    return _object(fields, BoxSpec)


def volume_spec_from(keywords: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(keywords)
    if isinstance(fields.get("disk"), str | int):
        fields["disk"] = {"size": fields["disk"]}
    return _object(fields, VolumeSpec)


def image_changes_from(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`warm` may also be a number of small spares, or a mapping from size to count."""
    fields: dict[str, Any] = {name: {} if value is None else value for name, value in keywords.items()}
    if isinstance(fields.get("warm"), int):
        fields["warm"] = {"small": fields["warm"]}
    return _object(fields, ImageSpec)


def build_from(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """As for a box, `cpus`, `memory` and `disk` may stand alone."""
    fields = dict(keywords)
    if members := {name: fields.pop(name) for name in keywords if name in Resources.model_fields}:
        fields["resources"] = {**(fields.get("resources") or {}), **members}
    return without_nulls(_object(fields, Build))


def without_nulls(spec: dict[str, Any]) -> dict[str, Any]:
    """In a change, None removes a field. In a new spec it means the same as leaving the field out."""
    present = ((name, value) for name, value in spec.items() if value is not None)
    return {name: without_nulls(value) if isinstance(value, dict) else value for name, value in present}


def name_of(snapshot: str | SnapshotInfo) -> str:
    return snapshot if isinstance(snapshot, str) else snapshot.name


def selector_from(labels: str | Mapping[str, str]) -> str:
    if isinstance(labels, str):
        return labels
    for text in (*labels, *labels.values()):
        if not re.fullmatch("[-._/A-Za-z0-9]*", text):  # It would be read as the selector's own syntax.
            raise InvalidArgumentError(f"no label can have the name or value {text!r}", operation="listBoxes")
    return ",".join(f"{name}={value}" for name, value in labels.items())


def _mount(path: str, volume: Any) -> dict[str, Any]:
    """`volume` is one, or its name, which may end with `:ro`."""
    name = str(getattr(volume, "name", volume))
    return {"name": name.removesuffix(":ro"), "mountPath": path, "readOnly": name.endswith(":ro")}


def _object(fields: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    return {to_camel(name): _value(name, value, _model_of(model, name)) for name, value in fields.items()}


def _value(name: str, value: Any, model: type[BaseModel] | None) -> Any:
    if isinstance(value, timedelta):
        return format_duration(value.total_seconds())
    if isinstance(value, float) and to_snake(name) in _DURATIONS:  # The cluster takes only whole seconds as a number.
        return format_duration(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_none=True)
    if isinstance(value, str) and name == "command":
        return ["/bin/sh", "-c", value]
    if isinstance(value, str) and model is NameRef:
        return {"name": value}
    if isinstance(value, Mapping) and name in _PAIRS:
        return [dict(zip(_PAIRS[name], pair, strict=True)) for pair in value.items()]
    if isinstance(value, Mapping):
        return _object(value, model) if model else dict(value)  # Without a model, the keys are the user's own.
    if isinstance(value, list | tuple):
        return [_value("", each, model) for each in value]
    return value


def _model_of(parent: type[BaseModel], name: str) -> type[BaseModel] | None:
    field = parent.model_fields.get(name) or parent.model_fields.get(to_snake(name))
    pending = [field.annotation] if field else []
    while pending:
        if isinstance(annotation := pending.pop(), type) and issubclass(annotation, BaseModel):
            return annotation
        pending += get_args(annotation)
    return None
