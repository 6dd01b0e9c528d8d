"""The `base` preset, made from Debian's packages so that it needs no container registry."""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

from boxwright.linux.files import build_once
from boxwright.local.errors import LocalClusterError

SUITE = "trixie"
PACKAGES = [
    "apt",
    "bash",
    "ca-certificates",
    "curl",
    "git",
    "passwd",
    "procps",
    "python-is-python3",
    "python3",
    "python3-pip",
    "python3-venv",
    "sudo",
]
DPKG_OPTIONS = [
    "path-exclude=/usr/share/doc/*",
    "path-include=/usr/share/doc/*/copyright",
    "path-include=/usr/share/doc/apt/examples/debian.sources",
    "path-exclude=/usr/share/info/*",
    "path-exclude=/usr/share/locale/*",
    "path-exclude=/usr/share/man/*",
    # A box is disposable, so pip need not protect the system's Python.
    "path-exclude=/usr/lib/python3*/EXTERNALLY-MANAGED",
]
# Each is a shell command that gets the new root as $1.
HOOKS = [
    'chroot "$1" useradd --create-home --uid 1000 --user-group --shell /bin/bash user',
    'echo "user ALL=(ALL:ALL) NOPASSWD: ALL" > "$1/etc/sudoers.d/user" && chmod 0440 "$1/etc/sudoers.d/user"',
    'printf "[global]\\nroot-user-action = ignore\\n" > "$1/etc/pip.conf"',
    # What mmdebstrap copied from this host is none of a box's business.
    'cd "$1/etc" && rm -f hostname resolv.conf apt/sources.list apt/sources.list.d/* apt/apt.conf.d/99mmdebstrap',
    # In its place, the sources that Debian suggests, without the parts that are not free.
    '''sed -e '/^#/d' -e 's/^Components:.*/Components: main/' "$1/usr/share/doc/apt/examples/debian.sources"'''
    ' > "$1/etc/apt/sources.list.d/debian.sources"',
]
ENVIRONMENT = ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"]


def ensure_base_image(cache: Path) -> Path:
    """Return an OCI layout that holds the image under the tag `latest`, building it if the cache lacks it."""
    recipe = repr((SUITE, PACKAGES, DPKG_OPTIONS, HOOKS, ENVIRONMENT))
    return build_once(cache / f"base-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}", _build)


def _build(folder: Path) -> None:
    layer = folder / "layer.tar"
    _run(
        folder,
        "mmdebstrap",
        "--variant=essential",
        f"--include={','.join(PACKAGES)}",
        *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
        *(f"--customize-hook={hook}" for hook in HOOKS),
        f"--aptopt={_copy_download_settings(folder)}",
        SUITE,
        layer.name,
        *_debian_mirrors()[:1],
    )
    _run(folder, "umoci", "init", "--layout=layout")
    _run(folder, "umoci", "new", "--image=layout:latest")
    _run(folder, "umoci", "raw", "add-layer", "--image=layout:latest", layer.name)
    _run(folder, "umoci", "config", "--image=layout:latest", *(f"--config.env={entry}" for entry in ENVIRONMENT))
    _run(folder, "umoci", "gc", "--layout=layout")
    layer.unlink()
    (folder / "apt.conf").unlink()
    for path in list((folder / "layout").iterdir()):
        path.rename(folder / path.name)
    (folder / "layout").rmdir()


def _debian_mirrors() -> list[str]:
    """Where this host gets Debian from. On another distribution there is none, and mmdebstrap uses its own."""
    return _run(Path("/"), "apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()


def _copy_download_settings(folder: Path) -> Path:
    """mmdebstrap ignores the host's apt settings, of which the proxies and certificates are needed."""
    settings = _run(folder, "apt-config", "dump", "--no-empty").splitlines(keepends=True)
    copy = folder / "apt.conf"
    copy.touch(mode=0o600)
    copy.write_text("".join(line for line in settings if re.match(r"Acquire::(http|Check-|Retries)", line, re.I)))
    return copy


def _run(folder: Path, *command: str) -> str:
    result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode != 0:
        raise LocalClusterError(f"Building the base image failed in {command[0]}:\n{result.stderr[-2000:].strip()}")
    return result.stdout


if __name__ == "__main__":
    print(ensure_base_image(Path(sys.argv[1])))
