"""A build's box and cache, and what the preset `builder` expects in them."""

import hashlib
import posixpath
from typing import Any

from boxwright.crds.build import BUILDER_PRESET, Build
from boxwright.crds.image import BuildPlan, Image
from boxwright.crds.resource import GROUP
from boxwright.crds.units import format_quantity

BUILD_LABEL = f"{GROUP}/build-of"  # The Image's uid.

DOCKERFILE, LOG, RESULT = "/build/Dockerfile", "/build/log", "/build/image"
BASES, UPLOADS = "/build/bases", "/build/uploads"
HELD_BASES = "/var/lib/containers/storage/boxwright-bases"

_CONTEXT = "/build/context"
_SPARE_SECONDS = 300  # A builder outlives its build's timeout only if no gateway is left to delete it.


def box_prefix(image: Image) -> str:
    """Unlike a label, a name cannot be given to someone else's box."""
    return f"{image.name[:30].rstrip('.-')}-build-{hashlib.sha256(image.uid.encode()).hexdigest()[:8]}-"


def box_manifest(image: Image, build: Build, name: str, cache: str | None) -> dict[str, Any]:
    given = build.to_json()
    return {
        "metadata": {"name": name, **_belonging(image)},
        "spec": {
            "imageRef": {"name": BUILDER_PRESET},
            "command": [],
            "user": "0:0",
            "security": {"privileged": True},
            "network": {"egress": given["egress"], "ingress": {"mode": "Disabled"}},
            "files": [file | {"path": posixpath.normpath(f"{_CONTEXT}/{file['path']}")} for file in given["files"]],
            "volumes": [{"name": cache, "mountPath": posixpath.dirname(HELD_BASES)}] if cache else [],
            "lifecycle": {"ttl": int(build.timeout) + _SPARE_SECONDS, "onExpiry": "Delete"},
            **{field: given[field] for field in ("size", "resources", "nodeSelector", "tolerations")},
        },
    }


def cache_manifest(image: Image, build: Build) -> dict[str, Any]:
    return {
        "metadata": {"generateName": f"{box_prefix(image)}cache-", **_belonging(image)},
        "spec": {"disk": {"size": format_quantity(build.cache_size)}, "reclaimPolicy": "Delete"},
    }


def command(build: Build, plan: BuildPlan) -> list[str]:
    options = [f"--build-arg={name}={value}" for name, value in build.args.items()]
    for base in plan.bases:
        tag = f"container-image://localhost/base:{digits_of(base.version.digest)}"
        options += [f"--build-context={name}={tag}" for name in base.names]
    options += [f"--target={build.target}"] if build.target else []
    options += [] if build.cache_size else ["--layers=false"]  # With no cache to keep them, one commit a stage will do.
    return ["boxwright-build", *options, *(["--no-cache"] if build.no_cache else [])]


def digits_of(digest: str) -> str:
    return digest.partition(":")[2]


def _belonging(image: Image) -> dict[str, Any]:
    return {"labels": {BUILD_LABEL: image.uid}, "ownerReferences": [image.as_owner()]}
