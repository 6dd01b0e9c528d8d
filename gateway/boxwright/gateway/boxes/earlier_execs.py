"""A patch that appends an exec repeats the earlier ones, and the API server refuses any that is spelt differently."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from boxwright.crds.box import Box, Exec
from boxwright.kube import Cluster
from boxwright.kube.cluster import path_of


async def with_execs_as_stored(cluster: Cluster, box: Box, spec: Mapping[str, Any]) -> Mapping[str, Any]:
    """Our own answers write `90s` as `1m30s`, and fill in defaults."""
    if not (box.spec.execs and isinstance(spec.get("execs"), list)):
        return spec
    found = json.loads(await cluster.connection.call("GET", path_of(Box, box.namespace, box.name)))
    execs = [*spec["execs"]]
    for index, (given, stored) in enumerate(zip(spec["execs"], found["spec"].get("execs", []), strict=False)):
        with suppress(ValidationError):  # The API server will say what is wrong with it.
            if Exec.model_validate(given) == Exec.model_validate(stored):
                execs[index] = stored
    return {**spec, "execs": execs}
