"""A cluster that can be harmed: its node has a small disk of its own, and its components' watches can be stalled."""

from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from boxwright.crds.units import GIB
from boxwright.sdk import Client
from tests.support.boxes import condition
from tests.support.images import Image, busybox, write_layout
from tests.support.waiting import eventually
from tests.support.whole_cluster import whole_cluster
from tests.test_faults.watch_proxy import WatchProxy

NODE = "node-1"
SERVERS = ("operator", "gateway", NODE)
NAMESPACE = "default"
IDLE_VMMS = SPARES = 1
DISK, BUDGET = 2 * GIB, 1024 * GIB


class Rig:
    def __init__(self, cluster, client, proxies, patience):
        self.cluster = cluster
        self.client = client
        self.proxies = proxies
        self.patience = patience
        self.state = cluster.state_dir(NODE)

    def path(self, plural, name=""):
        return f"/apis/boxwright.dev/v1alpha1/namespaces/{NAMESPACE}/{plural}/{name}".rstrip("/")

    def all(self, plural):
        """By name, as the API server has them."""
        answer = self.cluster.api.http.get(self.path(plural))
        assert answer.is_success, answer.text
        return {item["metadata"]["name"]: item for item in answer.json()["items"]}

    def delete(self, plural, name):
        answer = self.cluster.api.http.delete(self.path(plural, name))
        assert answer.is_success or answer.status_code == 404, answer.text

    def patch(self, plural, name, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        self.cluster.api.http.patch(self.path(plural, name), json=changes, headers=headers).raise_for_status()

    def until(self, check, *arguments):
        """Wait for a check that asserts to pass."""

        def passes():
            try:
                check(*arguments)
            except (FileNotFoundError, ProcessLookupError) as vanished:
                raise AssertionError(vanished) from None
            return True

        passes.__name__ = check.__name__
        eventually(passes, self.patience)

    def processes(self):
        """Those that live on the node's disk, each with its folder there: VMMs, and the servers of Volumes."""
        device, found = self.state.stat().st_dev, {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder := (process / "cwd").stat()).st_dev == device:
                    found[int(process.name)] = folder.st_ino
        return found

    def vmms(self):
        """For each jail that has a process, its id."""
        pids = {folder: pid for pid, folder in self.processes().items()}
        return {jail: pid for jail in (self.state / "jails").iterdir() if (pid := pids.get(inode(jail)))}

    def vmms_of(self, box, vmms):
        disk = inode(self.state / "boxes" / box["metadata"]["uid"] / "disk")
        return [pid for jail, pid in vmms.items() if disk and inode(jail / "disk") == disk]

    def vmm_of(self, name):
        (pid,) = self.vmms_of(self.all("boxes")[name], self.vmms())
        return pid

    def wait_for(self, name, reason):
        eventually(lambda: condition(self.all("boxes")[name]["status"])["reason"] == reason, self.patience)


def inode(path):
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


@contextmanager
def start_rig(folder, patience):
    """The preset `base` is BusyBox. The boxes' disks add up to far more than the node has."""
    settings = {
        "layouts": {"boxwright.local/base": str(write_layout(folder, Image([busybox()])).folder)},
        "presetOptions": {"base": {"warm": [{"size": "small", "count": SPARES}]}},
        "node": {"budget": {"cpus": 64, "memory": "32Gi", "disk": BUDGET}, "idleVmms": IDLE_VMMS},
    }
    with ExitStack() as stack:
        cluster = stack.enter_context(whole_cluster(settings=settings, disk=DISK))
        proxies = {name: stack.enter_context(WatchProxy(cluster.server).running()) for name in SERVERS}
        for name, proxy in proxies.items():
            file = cluster.home.private("credentials") / f"{name}.kubeconfig"
            config = yaml.safe_load(file.read_text())
            config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{proxy.port}"
            file.write_text(yaml.safe_dump(config))
        cluster.start(*SERVERS)
        client = stack.enter_context(Client(url=cluster.url, api_key=cluster.api_key, retry_seconds=patience))
        yield Rig(cluster, client, proxies, patience)
