"""Reads the Secrets and ConfigMaps that a box refers to, as far as they may enter a guest."""

from collections import Counter, defaultdict

from boxwright.crds.box import Box
from boxwright.crds.broker import IN_GUEST_ANNOTATION, Refused
from boxwright.crds.core import ConfigMap, Secret
from boxwright.crds.inputs import BoxInputs, Reference, assemble_inputs, references
from boxwright.crds.units import KIB, MIB, format_quantity
from boxwright.crds.workload import LONGEST_ARGUMENT
from boxwright.kube import Cluster

_MOST_FILE_BYTES = 16 * MIB
_MOST_VARIABLE_BYTES = 512 * KIB  # A program gets 2 MiB for its arguments and environment together.


async def read_inputs(cluster: Cluster, box: Box) -> BoxInputs:
    uses = Counter(references(box))
    by_object: dict[tuple[str, str], list[Reference]] = defaultdict(list)
    for reference in uses:
        by_object[reference.kind, reference.to.name].append(reference)

    values: dict[Reference, bytes] = {}
    size, most = 0, _MOST_FILE_BYTES if box.spec.files else _MOST_VARIABLE_BYTES
    for (kind, name), wanted in by_object.items():
        data = await (_read_secret if kind == "Secret" else _read_config_map)(cluster, box.namespace, name)
        for reference in wanted:
            if (value := pick_value(reference, data, box.namespace)) is not None:
                values[reference] = value
                size += len(value) * uses[reference]
        if size > most:
            what = f"{format_quantity(most)} of {'files' if box.spec.files else 'variables'}"
            raise Refused("InputsTooLarge", f"The box takes more than {what} from Secrets and ConfigMaps.")
    return assemble_inputs(box, values)


async def _read_secret(cluster: Cluster, namespace: str, name: str) -> dict[str, bytes] | None:
    secret = await cluster.get(Secret, name, namespace)
    if secret and secret.metadata.annotations.get(IN_GUEST_ANNOTATION) != "true":
        raise Refused(
            "SecretNotAllowed",
            f"The Secret {name} has not opted in to being read by code in a box. To allow that, run: "
            f"kubectl annotate --overwrite -n {namespace} secret {name} {IN_GUEST_ANNOTATION}=true",
        )
    return secret.data if secret else None


async def _read_config_map(cluster: Cluster, namespace: str, name: str) -> dict[str, bytes] | None:
    found = await cluster.get(ConfigMap, name, namespace)
    return {key: text.encode() for key, text in found.data.items()} | found.binary_data if found else None


def pick_value(reference: Reference, data: dict[str, bytes] | None, namespace: str) -> bytes | None:
    kind, name, key = reference.kind, reference.to.name, reference.to.key
    if data is None or key not in data:
        if reference.to.optional:
            return None
        if data is None:
            raise Refused(f"{kind}NotFound", f"There is no {kind} {name} in the namespace {namespace}.")
        raise Refused(f"{kind}KeyNotFound", f"The {kind} {name} has no key {key}.")
    if reference.is_variable and not _fits_a_variable(data[key]):
        raise Refused(
            f"{kind}Invalid",
            f"The key {key} of the {kind} {name} cannot be an environment variable, "
            f"which is UTF-8 text of at most {LONGEST_ARGUMENT} bytes with no NUL.",
        )
    return data[key]


def _fits_a_variable(value: bytes) -> bool:
    return len(value) <= LONGEST_ARGUMENT and b"\0" not in value and value.decode(errors="ignore").encode() == value
