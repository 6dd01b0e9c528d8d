"""The kinds of fault. Each strikes, lasts a moment, and is over when its function returns."""

import os
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from functools import partial

from boxwright.crds.units import MIB
from tests.test_faults.rig import NODE, SERVERS


def kill(name, rig, chance):
    rig.cluster.kill(name)
    time.sleep(chance.uniform(0, 0.5))
    rig.cluster.start(name)
    rig.until(rig.all, "boxes")


def kill_a_vmm(rig, chance):
    """A box's, a spare's, or one that is building a template."""
    if pids := sorted(rig.vmms().values()):
        with suppress(ProcessLookupError):
            os.kill(chance.choice(pids), signal.SIGKILL)
    time.sleep(chance.uniform(0, 0.5))


def stall_watches(rig, chance):
    proxy = rig.proxies[chance.choice(SERVERS)]
    proxy.stall()
    time.sleep(chance.uniform(0.5, 2.5))
    proxy.resume(cut=chance.random() < 0.5)


def fill_the_disk(rig, chance):
    """To its last byte, or so far that boxes still run while saves and starts fail."""
    with full_disk(rig, leave=chance.choice([0, 0, 200 * MIB, 270 * MIB])):
        time.sleep(chance.uniform(0.5, 2))


@contextmanager
def full_disk(rig, leave=0):
    """As another program of the node would fill it: at once to near the end, and then at up to 400 MB a second."""
    filler = rig.state / "filler"
    try:
        with filler.open("wb") as file, suppress(OSError):
            while (free := shutil.disk_usage(rig.state).free) > leave:
                step = min(max(free - 300 * MIB, 4 * MIB), free - leave)
                os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), step)
                time.sleep(0.01)
        yield
    finally:
        filler.unlink()


FAULTS = {
    "operator": partial(kill, "operator"),
    "gateway": partial(kill, "gateway"),
    "node": partial(kill, NODE),
    "vmm": kill_a_vmm,
    "api-server": partial(kill, "kube-apiserver"),
    "etcd": partial(kill, "etcd"),
    "watch": stall_watches,
    "disk": fill_the_disk,
}
