"""A stand-in for Playwright's image, whose own builds of the browsers come from no package registry."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import playwright

from boxwright.linux.files import build_once
from boxwright.local.home import default_cache
from boxwright.local.presets import build_recipe

NAME = "playwright.test/playwright"


def build(base):
    """Returns an OCI layout. Its server has the version of the installed client."""
    dockerfile = Path(__file__).with_name("Dockerfile")
    version = json.loads(Path(playwright.__file__).with_name("driver").joinpath("package/package.json").read_text())
    note = json.dumps({"driverVersion": version["version"], "dockerImageName": f"{NAME}:v{version['version']}"})

    def make(folder):
        with tempfile.TemporaryDirectory() as recipe:
            shutil.copy(dockerfile, recipe)
            Path(recipe, "docker-info.json").write_text(note)
            build_recipe(Path(recipe), base, default_cache(), folder)

    digest = hashlib.sha256(f"{base.name}{dockerfile.read_text()}{note}".encode()).hexdigest()[:16]
    return build_once(default_cache() / f"playwright-image-{digest}", make)
