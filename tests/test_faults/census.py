"""What the cluster takes of the machine. Beyond what it took at first, it may have only what its objects need."""

import hashlib
import os
import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from boxwright.crds.units import MIB
from tests.test_faults.rig import IDLE_VMMS, NODE, SERVERS, inode

_DESCRIPTORS_A_VM = 16  # Its process, its log, its relay's sockets, and connections to its guest.
_SPARE_DESCRIPTORS = 16  # For connections that are kept for the next request, and calls that are under way.
_API_CONNECTIONS = 50
_SPARE_BYTES = 4 * MIB  # For logs, and folders that have grown.
_FORK_SECONDS = 180  # A fork's save is kept for a minute after its last use.
_CACHES = ("images", "stems", "system")


class Census:
    def __init__(self, rig):
        """Make it when the cluster has run a box, and has none."""
        self._rig = rig
        self._state = rig.state
        self._cgroup = node_cgroup(rig)
        self._logged = {name: rig.cluster.home.log(name).stat().st_size for name in SERVERS}
        self._first_mounts = self._mounts()
        self._first_descriptors = {name: count for name, (count, _) in self._descriptors().items()}
        self._first_bytes = self._unowned_bytes()
        self.checks = (self.processes, self.mounts, self.cgroups, self.descriptors, self.folders, self.bytes, self.logs)

    def all(self):
        for check in self.checks:
            check()

    def processes(self):
        rig, vmms = self._rig, self._rig.vmms()
        dead = [name for name in (*SERVERS, "etcd", "kube-apiserver") if not rig.cluster.pid(name)]
        assert not dead, f"{dead} died by themselves"
        running = [box for box in rig.all("boxes").values() if box.get("status", {}).get("phase") == "Running"]
        volumes = rig.all("volumes")
        mounted = (volumes[mount["name"]] for box in running for mount in box["spec"].get("volumes", []))
        needed = Counter(inode(self._state / "volumes" / each["status"]["dataId"] / "data") for each in mounted)
        others = {pid: folder for pid, folder in rig.processes().items() if pid not in vmms.values()}
        assert not Counter(others.values()) - needed, f"stray processes: {[*map(_describe, others)]}"
        known = {*vmms.values(), *others, *self._relays()}
        strays = [child for name in SERVERS for child in _children(rig.cluster.pid(name)) if child not in known]
        assert not strays, f"stray processes: {[*map(_describe, strays)]}"
        assert len(self._relays()) <= 1, f"stray processes: relay workers {self._relays()}"

    def mounts(self):
        assert (found := self._mounts()) == self._first_mounts, f"stray mounts: {found ^ self._first_mounts}"

    def cgroups(self):
        if self._cgroup:
            found = {group.name for group in self._cgroup.glob("*/")} - {"egress", "shares"}
            assert not (strays := found ^ set(os.listdir(self._state / "jails"))), f"stray cgroups: {strays}"

    def descriptors(self):
        spare = _SPARE_DESCRIPTORS + _DESCRIPTORS_A_VM * len(self._rig.all("boxes"))
        for name, (count, to_api_server) in self._descriptors().items():
            first = self._first_descriptors[name]
            assert count <= first + spare, f"stray descriptors: {name} has {count}, and began with {first}"
            assert to_api_server <= _API_CONNECTIONS, f"stray descriptors: {name} has {to_api_server} API connections"

    def folders(self):
        rig, state = self._rig, self._state
        boxes, snapshots = (
            {each["metadata"]["uid"] for each in rig.all(kind).values()} for kind in ("boxes", "snapshots")
        )
        volumes = {each.get("status", {}).get("dataId") for each in rig.all("volumes").values()}
        owners = {"boxes": boxes, "shares": boxes, "snapshots": snapshots, "volumes": volumes}
        strays = [path for name, ids in owners.items() for path in state.glob(f"{name}/*") if path.name not in ids]
        strays += [*state.glob("boxes/*/.draft"), *state.glob("images/*/templates/.*"), *state.glob("stems/*/.*")]
        strays += state.glob("forks/.*")
        strays += [save for save in state.glob("forks/*") if save.stat().st_ctime < time.time() - _FORK_SECONDS]
        disks = {inode(disk) for pattern in ("boxes/*/disk", "spares/*") for disk in state.glob(pattern)}
        jails = {jail: inode(jail / "disk") for jail in state.glob("jails/*")}
        strays += [jail for jail, disk in jails.items() if disk and disk not in disks]
        strays += [jail for jail, disk in jails.items() if not disk][IDLE_VMMS:]
        strays += [spare for spare in state.glob("spares/*") if inode(spare) not in jails.values()]
        strays += [jail / "disk" for jail in jails.keys() - rig.vmms().keys() if jails[jail]]
        assert not strays, f"stray folders: {strays}"

    def bytes(self):
        """This also finds files that were deleted, and are still open."""
        grown = self._unowned_bytes() - self._first_bytes
        assert grown <= _SPARE_BYTES, f"stray bytes: {grown} belong to nothing"

    def logs(self):
        for name, start in self._logged.items():
            with self._rig.cluster.home.log(name).open(errors="replace") as log:
                log.seek(start)
                crashes, self._logged[name] = [line for line in log if "Traceback" in line], log.tell()
            if crashes:
                raise RuntimeError(f"{name} met an error that it did not expect: {crashes[0]}")  # No wait mends it.

    def _unowned_bytes(self):
        owned = {}
        for name in (*_CACHES, "boxes", "snapshots", "volumes", "shares", "forks", "spares", "jails"):
            owned |= {found.st_ino: found.st_blocks * 512 for found in map(os.lstat, self._state.glob(f"{name}/**/*"))}
        return shutil.disk_usage(self._state).used - sum(owned.values())

    def _mounts(self):
        lines = Path(f"/proc/{self._rig.cluster.pid(NODE)}/mountinfo").read_text().splitlines()
        return {line.split()[4] for line in lines if str(self._rig.cluster.home.root) in line}

    def _relays(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (process / "cmdline").read_text().split("\0")
                if "boxwright.egress" in words and any(str(self._state) in word for word in words):
                    found.append(int(process.name))
        return found

    def _descriptors(self):
        """For each process, those that lead elsewhere and those that lead to the API server."""
        ports = tuple(f":{proxy.port:04X}" for proxy in self._rig.proxies.values())
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        to_api_server = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(ports)}
        pids = {name: self._rig.cluster.pid(name) for name in SERVERS}
        pids |= dict(zip(["relay"], self._relays(), strict=False))
        targets = {name: [*map(os.readlink, Path(f"/proc/{pid}/fd").iterdir())] for name, pid in pids.items()}
        counts = {name: Counter(target in to_api_server for target in found) for name, found in targets.items()}
        return {name: (count[False], count[True]) for name, count in counts.items()}


def node_cgroup(rig):
    """None on a host without cgroup v2."""
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        return Path("/sys/fs/cgroup", f"boxwright-{hashlib.sha256(bytes(rig.state.resolve())).hexdigest()[:12]}")
    return None


def _children(parent):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                found.append(int(stat.parent.name))
    return found


def _describe(pid):
    return pid, Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")[:200]
