"""Other products' clients that `.venv` cannot hold. Each set is installed into the cache at first use."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from boxwright.linux.files import build_once
from boxwright.local.home import default_cache
from boxwright.local.programs import install_packages

NODE = "nodejs=22"  # Debian 12's is too old for these clients.


def run_python(script, requirements, env):
    """The script's output. It sees what the file `requirements` pins, and nothing of `.venv`."""

    def install(folder):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-warn-conflicts"]
        _output([*pip, "--target", folder, "--requirement", requirements])

    packages = build_once(_folder("python", requirements.read_bytes() + sys.version.encode()), install)
    return _output([sys.executable, "-P", "-S", script], env=env | {"PYTHONPATH": str(packages)})


def run_node(script, env, *arguments, packages=None):
    """The script's output. It can import what the `package-lock.json` beside it, or in the folder `packages`, pins."""
    node, installed = node_packages(packages or script.parent)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "node_modules").symlink_to(installed / "node_modules")
        return _output([node / "bin/node", shutil.copy(script, folder), *arguments], env=env)


def node_folder():
    return build_once(_folder("node", NODE.encode()), _install_node)


def node_packages(pinned):
    """The folders of Node.js, and of what the lock file in `pinned` names, or with none its `package.json`."""
    files = [path for name in ("package.json", "package-lock.json") if (path := pinned / name).exists()]
    node = node_folder()

    def install(folder):
        for path in files:
            shutil.copy(path, folder)
        npm = [node / "bin/node", node / "lib/node_modules/npm/bin/npm-cli.js"]
        _output([*npm, "ci" if files[1:] else "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder)

    return node, build_once(_folder("npm", files[-1].read_bytes()), install)


def _install_node(folder):
    with tempfile.TemporaryDirectory() as downloads:
        asyncio.run(install_packages((NODE,), folder, Path(downloads)))


def _folder(kind, recipe):
    return default_cache() / "clients" / f"{kind}-{hashlib.sha256(recipe).hexdigest()[:12]}"


def _output(command, env=None, cwd=None):
    result = subprocess.run(command, env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
