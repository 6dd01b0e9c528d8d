"""Each check fails when what it guards against is done on purpose."""

import hashlib
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

from boxwright.crds.units import MIB
from boxwright.sdk import Client
from tests.support.waiting import eventually
from tests.test_faults import invariants
from tests.test_faults.census import node_cgroup
from tests.test_faults.promises import Contents, Promises
from tests.test_faults.rig import NODE
from tests.test_faults.workload import MEMORY, counted


@contextmanager
def noticed(pattern):
    with pytest.raises(AssertionError, match=pattern):
        yield


def test_the_checks_of_objects(rig, census):
    volume = rig.client.volumes.create("data", reclaim_policy="Delete")
    box = rig.client.boxes.create("box", volumes={"/data": volume})
    box.exec(f"{counted('once')}; printf x | tee /file /data/file {MEMORY}").check()
    box.snapshot("saved", memory=False)
    files = {"/file": hashlib.md5(b"x").hexdigest()}
    promises = Promises(
        boxes={"box": Contents(files, {"once"}, "x", {"/data": "data"})},
        snapshots={"saved": Contents()},
        volumes={"data": Contents(files)},
    )
    rig.until(invariants.status_matches_reality, rig)
    for check in (invariants.nothing_is_lost, invariants.no_exec_ran_twice, invariants.deletes_have_finished):
        check(rig, promises)

    for harm, check, complaint in (
        (": >/runs", invariants.no_exec_ran_twice, "never ran"),
        (f"{counted('once')}; {counted('once')}", invariants.no_exec_ran_twice, "ran twice"),
        ("rm /data/file", invariants.nothing_is_lost, "has lost.*/data/file"),
        ("cp /file /data; printf y >/file", invariants.nothing_is_lost, r"has lost \[\('/file'"),
        (f"rm {MEMORY}", invariants.nothing_is_lost, "the memory of box is lost"),
    ):
        box.exec(harm).check()
        with noticed(complaint):
            check(rig, promises)
    with next(rig.state.glob("snapshots/*/disk")).open("r+b") as disk:
        disk.write(b"damage")
    with noticed("the save of saved is lost"):
        invariants.nothing_is_lost(rig, promises)
    with noticed("these volumes are lost"):
        invariants.nothing_is_lost(rig, Promises(volumes={"other": Contents()}))

    eventually(lambda: rig.all("boxes")["box"]["metadata"].get("finalizers"))
    vmm, agent = rig.vmm_of("box"), rig.cluster.pid(NODE)
    os.kill(agent, signal.SIGSTOP)
    try:
        os.kill(vmm, signal.SIGKILL)
        eventually(lambda: vmm not in rig.vmms().values())
        with noticed("box is Running, and has 0 VMMs"):
            invariants.status_matches_reality(rig)
        rig.delete("boxes", "box")
        with noticed("the deletion of box has not finished"):
            invariants.deletes_have_finished(rig, Promises())
    finally:
        os.kill(agent, signal.SIGCONT)


def test_the_checks_of_leftovers(rig, census):
    rig.until(census.all)
    with subprocess.Popen(["cat"], cwd=rig.state, stdin=subprocess.PIPE), noticed("stray processes.*cat"):
        census.processes()

    with ExitStack() as undo:
        (stray := rig.state / "boxes/stray").mkdir()
        undo.callback(stray.rmdir)
        with noticed("stray folders.*boxes/stray"):
            census.folders()
        subprocess.run(["mount", "-t", "tmpfs", "stray", stray], check=True)
        undo.callback(subprocess.run, ["umount", stray], check=True)
        with noticed("stray mounts.*boxes/stray"):
            census.mounts()

    with (rig.state / "deleted").open("wb") as file:
        (rig.state / "deleted").unlink()
        os.posix_fallocate(file.fileno(), 0, 32 * MIB)
        with noticed("stray bytes"):
            census.bytes()

    with ExitStack() as connections:
        for _ in range(50):
            connections.enter_context(socket.create_connection(("127.0.0.1", urlsplit(rig.cluster.url).port)))
        with Client(url=rig.cluster.url, api_key=rig.cluster.api_key) as last_in_line:
            last_in_line.me()
        with noticed("stray descriptors: gateway"):
            census.descriptors()

    with rig.cluster.home.log("operator").open("a") as log:
        print("Traceback, which this test wrote", file=log)
    with pytest.raises(RuntimeError, match="operator met an error"):
        census.logs()


def test_the_check_of_cgroups(rig, census):
    if not (group := node_cgroup(rig)):
        pytest.skip("this machine has no cgroup v2")
    (stray := group / "stray").mkdir()
    try:
        with noticed("stray cgroups.*stray"):
            census.cgroups()
    finally:
        stray.rmdir()
