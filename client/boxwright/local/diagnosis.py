"""What this host has and lacks."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from boxwright.local import host
from boxwright.local.errors import LocalClusterError
from boxwright.local.home import Home
from boxwright.local.processes import Processes
from boxwright.local.settings import user_settings
from boxwright.node.vmm.choice import NoVmmError, choose_vmm


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"
    FIX = "fix"


class Finding(NamedTuple):
    verdict: Verdict
    topic: str
    detail: str


def diagnose(home: Home) -> list[Finding]:
    return [_user(), _packages(), _vmm(home), _cgroups(), *_cluster(home)]


def _user() -> Finding:
    if host.is_root():
        return Finding(Verdict.OK, "user", "root")
    return Finding(Verdict.FIX, "user", "Not root. Run the local cluster, and this check, with sudo.")


def _packages() -> Finding:
    if missing := host.missing_packages():
        return Finding(Verdict.FIX, "packages", f"Some are missing: {host.install_command(missing)}")
    return Finding(Verdict.OK, "packages", "All are installed.")


def _vmm(home: Home) -> Finding:
    try:
        choice = choose_vmm(user_settings(home).node.vmm)
    except LocalClusterError as error:
        return Finding(Verdict.FIX, "settings", str(error))
    except NoVmmError as error:
        return Finding(Verdict.FIX, "VMM", str(error))
    verdict = Verdict.OK if choice.name == "cloud-hypervisor" else Verdict.NOTE
    return Finding(verdict, "VMM", f"{choice.label}, because {choice.reason}")


def _cgroups() -> Finding:
    if host.has_cgroup_v2():
        return Finding(Verdict.OK, "cgroups", "v2, so the host limits each VM's process.")
    return Finding(Verdict.NOTE, "cgroups", host.NO_HOST_LIMITS)


def _cluster(home: Home) -> Iterator[Finding]:
    if not host.is_root():
        return
    processes = Processes(home)
    names = processes.names()
    running = [name for name in names if processes.pid(name)]
    state = f"Running {', '.join(running)}" if running else "Not running"
    yield Finding(Verdict.OK, "cluster", f"{state} in {home.root}.")
    for name in names:
        if running and name not in running:
            yield Finding(Verdict.FIX, "cluster", f"{name} has died; see {home.log(name)}. `boxwright up` restarts it.")
