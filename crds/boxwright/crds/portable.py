"""What a snapshot takes with it into a file, and what is believed of one that comes from a file."""

from pydantic.alias_generators import to_camel

from boxwright.crds.box import BoxSpec, ResolvedImage
from boxwright.crds.box_spec import MAIN_PROCESS_FIELDS
from boxwright.crds.image import loaded_repository
from boxwright.crds.origin import Inheritance

_HARMLESS = {"size", "resources", "workingDir", "user", "imageEnv", *map(to_camel, MAIN_PROCESS_FIELDS)}


def portable_settings(inherited: Inheritance) -> Inheritance:
    """Without what names another object, picks a node, or grants more than a plain box has. Raises ValueError."""
    spec = BoxSpec.model_validate(inherited)
    security, egress = spec.security, spec.network.egress
    is_open = egress.mode == "Public" and not egress.deny
    kept = spec.replace(
        env=[variable for variable in spec.env if not variable.value_from],
        security=security.replace(privileged=False, capabilities=security.capabilities.replace(add=[])),
        network=spec.network.replace(egress=type(egress)(mode="Public" if is_open else "None")),
    )
    names = _HARMLESS | {"env", "security", "network"}
    return {name: value for name, value in kept.inheritance().items() if name in names}


def imported_image(namespace: str, architecture: str, digest: str) -> ResolvedImage:
    """Named by its content and within the namespace, so it can pass for no other image in a node's cache."""
    repository = loaded_repository(namespace, architecture)
    return ResolvedImage(
        reference=f"{repository}@{digest}", repository=repository, digest=digest, manifest_digest=digest
    )
