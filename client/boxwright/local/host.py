"""What the local cluster needs of the machine that it runs on."""

import os
import shutil
import subprocess
from importlib import resources
from importlib.util import find_spec
from pathlib import Path

from boxwright.local.errors import LocalClusterError

NO_HOST_LIMITS = "This host has cgroup v1, so host-side limits are off: only its VM's size bounds a box."


def is_root() -> bool:
    return os.geteuid() == 0


def has_cgroup_v2() -> bool:
    return Path("/sys/fs/cgroup/cgroup.controllers").exists()


def missing_packages() -> list[str]:
    if not shutil.which("dpkg-query"):
        raise LocalClusterError("The local cluster needs Debian or Ubuntu: dpkg-query is not on PATH.")
    lines = resources.files("boxwright.local").joinpath("system-packages.txt").read_text().splitlines()
    wanted = [line.split()[0] for line in lines if line and not line.startswith("#")]
    query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *wanted]
    found = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return [package for package in wanted if f"{package} installed" not in found]


def install_command(packages: list[str]) -> str:
    return f"sudo apt-get install --no-install-recommends {' '.join(packages)}"


def require_root() -> None:
    if not is_root():
        raise LocalClusterError("The local cluster needs root, to confine its VMs. Run this command with sudo.")


def require_extra() -> None:
    if not find_spec("rattler"):
        raise LocalClusterError("The local cluster needs the extra `local`. In a clone: pip install '.[local]'")


def require_packages() -> None:
    if missing := missing_packages():
        raise LocalClusterError(f"Some system packages are missing. Install them with:\n  {install_command(missing)}")


def give_to_sudo_user(path: Path) -> None:
    """Under sudo, let whoever typed the command own the file."""
    if "SUDO_UID" in os.environ:
        os.chown(path, int(os.environ["SUDO_UID"]), -1)
