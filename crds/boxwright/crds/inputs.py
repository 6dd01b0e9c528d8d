"""A box's environment and files with every reference followed."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from boxwright.crds.box import Box
from boxwright.crds.resource import Model
from boxwright.crds.workload import EnvVar, File, KeyRef

ENV, FILES = "env", "files"


class InputFile(Model):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    path: str = Field(description="Where the file goes.")
    content: bytes = Field(repr=False, description="What it holds.")
    mode: int = Field(description="Its permission bits.")


class BoxInputs(Model):
    env: dict[str, str] = Field(repr=False, description="The values of `spec.env`.")
    exec_env: dict[str, dict[str, str]] = Field(repr=False, description="For every exec by name, its own `env`.")
    files: list[InputFile] = Field(description="The contents of `spec.files`.")


class Reference(NamedTuple):
    kind: Literal["Secret", "ConfigMap"]
    to: KeyRef
    is_variable: bool


def narrowed(box: Box, part: str) -> Box:
    """The box with just one part's inputs: ENV, FILES, or the variables of `exec_part(name)`.

    So a Secret that one part has lost holds up no other.
    """
    spec = box.spec
    execs = [entry for entry in spec.execs if exec_part(entry.name) == part]
    return box.replace(
        spec=spec.replace(env=spec.env if part == ENV else [], files=spec.files if part == FILES else [], execs=execs)
    )


def exec_part(name: str) -> str:
    return f"execs/{name}"


def references(box: Box) -> Iterator[Reference]:
    """Each use that a box makes of a Secret or ConfigMap."""
    for variable in (*box.spec.env, *(variable for entry in box.spec.execs for variable in entry.env)):
        if reference := _variable_reference(variable):
            yield reference
    for file in box.spec.files:
        if reference := _file_reference(file):
            yield reference


def local_inputs(box: Box) -> BoxInputs | None:
    """The inputs of a box that refers to no Secret or ConfigMap. For any other, None: only the broker has them."""
    return None if any(references(box)) else assemble_inputs(box, {})


def assemble_inputs(box: Box, values: Mapping[Reference, bytes]) -> BoxInputs:
    """Whatever refers to something that is not in `values` is left out, as `optional` asks."""

    def environment(variables: list[EnvVar]) -> dict[str, str]:
        return {each.name: value for each in variables if (value := _value(box, each, values)) is not None}

    return BoxInputs(
        env=environment(box.spec.env),
        exec_env={entry.name: environment(entry.env) for entry in box.spec.execs},
        files=[
            InputFile(path=file.path, content=content, mode=file.mode)
            for file in box.spec.files
            if (content := _content(file, values)) is not None
        ],
    )


def _variable_reference(variable: EnvVar) -> Reference | None:
    source = variable.value_from
    if source and source.secret_key_ref:
        return Reference("Secret", source.secret_key_ref, is_variable=True)
    if source and source.config_map_key_ref:
        return Reference("ConfigMap", source.config_map_key_ref, is_variable=True)
    return None


def _file_reference(file: File) -> Reference | None:
    return Reference("ConfigMap", file.config_map_key_ref, is_variable=False) if file.config_map_key_ref else None


def _value(box: Box, variable: EnvVar, values: Mapping[Reference, bytes]) -> str | None:
    if reference := _variable_reference(variable):
        return values[reference].decode() if reference in values else None
    if variable.value_from and variable.value_from.field_ref:
        return _field(box, variable.value_from.field_ref.field_path)
    return variable.value or ""


def _content(file: File, values: Mapping[Reference, bytes]) -> bytes | None:
    reference = _file_reference(file)
    return values.get(reference) if reference else (file.content or "").encode()


def _field(box: Box, path: str) -> str:
    fields = {
        "metadata.name": box.name,
        "metadata.namespace": box.namespace,
        "metadata.uid": box.uid,
        "spec.nodeName": box.status.node_name,
        "status.nodeName": box.status.node_name,
        "status.id": box.status.id,
        **{f"metadata.labels['{key}']": value for key, value in box.metadata.labels.items()},
        **{f"metadata.annotations['{key}']": value for key, value in box.metadata.annotations.items()},
    }
    return fields.get(path) or ""
