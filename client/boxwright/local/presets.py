"""The presets besides `base`. Each is built from its Dockerfile when asked for, with no container registry."""

import hashlib
import shutil
import ssl
import subprocess
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from boxwright.crds.box import DEFAULT_PRESET
from boxwright.linux.files import build_once
from boxwright.local import host
from boxwright.local.errors import LocalClusterError
from boxwright.local.home import Home

RECIPES = Path(__file__).with_name("images").resolve()


@dataclass(frozen=True)
class Preset:
    layout: Path
    """An OCI layout that holds the image under the tag `latest`."""
    options: dict[str, Any]


def known_presets() -> list[str]:
    return sorted(path.parent.name for path in RECIPES.glob("*/Dockerfile"))


def chosen_presets(home: Home, more: Collection[str]) -> list[str]:
    """A home keeps those that it was once given."""
    if unknown := set(more) - set(known_presets()) - {DEFAULT_PRESET}:
        raise LocalClusterError(f"There is no preset {min(unknown)!r} to add, only {', '.join(known_presets())}.")
    kept = home.presets_file.read_text().split() if home.presets_file.exists() else []
    return [name for name in known_presets() if name in (*kept, *more)]


def ensure_preset(name: str, base: Path, cache: Path) -> Preset:
    """Build it on the layout `base`, unless the cache has it."""
    recipe, digest = RECIPES / name, hashlib.sha256((base / "index.json").read_bytes())
    for path in sorted(recipe.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(repr((str(path.relative_to(recipe)), path.read_bytes())).encode())
    layout = build_once(cache / f"{name}-{digest.hexdigest()[:16]}", partial(build_recipe, recipe, base, cache))
    return Preset(layout, yaml.safe_load((recipe / "options.yaml").read_text()) or {})


def build_recipe(recipe: Path, base: Path, cache: Path, folder: Path) -> None:
    if not shutil.which("buildah"):
        remedy = host.install_command(["buildah"])
        raise LocalClusterError(f"Building the preset {recipe.name} needs buildah. Install it with:\n  {remedy}")
    authorities = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    # The layers stay in the cache, so an edit to the recipe's own programs downloads nothing.
    storage = f"--root={cache / 'buildah'}", f"--runroot={cache / 'buildah-run'}"
    command = ["buildah", *storage, "build", "--layers", "--isolation=chroot", f"--secret=id=ca,src={authorities}"]
    command += ["--build-arg=PRIVATE=1"]  # It is never pushed, so it may hold what its builder may not pass on.
    command += [f"--build-arg=BASE=oci:{base}:latest", f"--tag=oci:{folder}:latest", str(recipe)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        raise LocalClusterError(f"Building the preset {recipe.name} failed:\n{result.stderr[-2000:].strip()}")
