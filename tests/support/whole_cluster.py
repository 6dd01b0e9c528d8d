"""A test's handle on a cluster that runs boxes, started by the same code as `boxwright up`."""

import json
import signal
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import yaml

from boxwright.local.cluster import LocalCluster
from boxwright.local.home import default_cache
from tests.support import s3
from tests.support.cluster import Kubernetes, temporary_home

# No box of a test reaches anything beyond this machine, nor the host's resolver.
NO_WAY_OUT = {"closedRanges": ["0.0.0.0/0", "::/0"], "resolvers": ["127.0.0.1:9"], "workers": 1}
_HOST_ROOTS = "host-roots"


class WholeCluster(Kubernetes):
    """Components are named operator, gateway, node-N, etcd, kube-apiserver and kube-controller-manager."""

    def __init__(self, local, running):
        super().__init__(local.home, running.control_plane)
        self.url = local.home.client_variables()["BOXWRIGHT_URL"]
        self.api_key = local.home.client_variables()["BOXWRIGHT_API_KEY"]  # for the namespace `default`
        self.nodes = local.home.nodes()
        self.state_dir = local.home.node_state
        self.host_roots = local.home.root / _HOST_ROOTS  # A namespace may share the folder of its name in here.
        self.pid = local.processes.pid
        self.down = local.down
        self.up = local.up
        self._processes = local.processes
        self._components = {component.name: component for component in running.components}

    def stop(self, name):
        self._processes.stop(name)

    def kill(self, name):
        self._processes.stop(name, signal.SIGKILL)

    def start(self, *names):
        """Returns when the components are ready. One that runs is restarted if its settings have changed."""
        self._processes.ensure(*(self._components[name] for name in names))

    def monitoring_url(self, name):
        return f"http://127.0.0.1:{(self.home.root / f'run/{name}-metrics.port').read_text()}"

    def audit(self, name, namespace):
        lines = map(json.loads, self.log(name).splitlines())
        return [line for line in lines if line["logger"] == "boxwright.audit" and line["namespace"] == namespace]

    def log(self, name):
        return self.home.log(name).read_text(errors="replace")


def copy_images(source, target):
    """Copy a node's unpacked images and their templates, from one folder that has `images` to another."""
    target.mkdir(mode=0o711, parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--reflink=auto", source / "images", target], check=True)


@contextmanager
def own_file_system(folder, size):
    """A small one in a file, which a test may fill without harm to the machine."""
    folder.mkdir(parents=True)
    with tempfile.NamedTemporaryFile(prefix="boxwright-disk-") as file:
        file.truncate(size)
        lazily = "lazy_itable_init=1,lazy_journal_init=1,nodiscard"
        subprocess.run(["mkfs.ext4", "-q", "-m", "0", "-E", lazily, file.name], check=True)
        if not Path("/dev/loop-control").exists():
            subprocess.run(["modprobe", "loop"], check=True)
        subprocess.run(["mount", "-o", "loop,noinit_itable", file.name, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def whole_cluster(nodes=1, settings=None, presets=(), images=None, disk=None):
    """`settings` is what a user would write in the home's settings.yaml. `images` is for node-1 to start with.

    With `disk`, node-1 keeps its state on a file system of its own, of that many bytes.
    """
    with temporary_home() as home, own_file_system(home.node_state("node-1"), disk) if disk else nullcontext():
        defaults = {
            "network": NO_WAY_OUT | {"openRanges": [f"{s3.ADDRESS}/32"]},
            "volumes": {"hostRoots": [f"{home.root / _HOST_ROOTS}/{{namespace}}"], "reservePercent": 1},
        }
        home.user_settings.write_text(yaml.safe_dump(defaults | (settings or {})))
        if images:
            copy_images(images, home.node_state("node-1"))
        local = LocalCluster(home, default_cache())
        try:
            yield WholeCluster(local, local.up(nodes, presets))
        finally:
            local.down()
