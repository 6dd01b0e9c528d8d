"""A box that takes all that it can stays within its limits, and the box beside it goes on working."""

import hashlib
import os
import re
import shutil
from pathlib import Path

import pytest

from boxwright.crds.units import MIB
from boxwright.sdk.errors import BoxFailedError
from tests.support.waiting import eventually
from tests.test_faults.census import node_cgroup
from tests.test_faults.faults import full_disk
from tests.test_faults.rig import NODE, process_state

MEMORY, DISK, PIDS = 128 * MIB, 64 * MIB, 40
AGENTS_GROWTH = 64 * MIB
EMULATOR = 256 * MIB  # What a VMM may take beyond its guest's RAM.

# For each, what it runs, and what it prints once it has reached its limit.
NOISES = {
    "fork bomb": ("bomb() { while :; do (bomb) & sleep 600 & done; }; bomb & sleep 600", "can't fork"),
    "memory hog": ("while :; do tail /dev/zero; echo ended with $?; done", "ended with 137"),
    "disk filler": ("while :; do cat /dev/zero >>/filler; sync; done", "No space left"),
    "output flood": ("head -c 100000 /dev/zero; echo flooding; cat /dev/zero", "flooding"),
}


@pytest.fixture
def neighbour(rig, census):
    box = rig.client.boxes.create("neighbour")

    def works():
        box.files.write("/file", content := os.urandom(MIB))
        assert box.exec("md5sum /file").stdout.split()[0] == hashlib.md5(content).hexdigest()

    return works


def memory_of(pid):
    """What it shares with no file."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


@pytest.mark.parametrize("noise", NOISES)
def test_a_noisy_box_stays_within_its_limits(rig, neighbour, noise):
    script, sign = NOISES[noise]
    box = rig.client.boxes.create("noisy", resources={"memory": MEMORY, "disk": DISK, "pids": PIDS}, wait=3000)
    vmm, agents = rig.vmm_of("noisy"), [rig.cluster.pid(name) for name in (NODE, "gateway")]
    before = [*map(memory_of, agents)]
    running = box.exec(script, background=True)
    running.wait_for_output(sign, timeout=rig.patience)
    if noise == "output flood":  # With a reader that keeps up, and then with one that has gone silent.
        output, size = iter(running), 0
        while size < 16 * MIB:
            size += len(next(output).data)
    for _ in range(3):
        neighbour()

    assert memory_of(vmm) <= MEMORY + EMULATOR
    assert all(memory_of(agent) - first <= AGENTS_GROWTH for agent, first in zip(agents, before, strict=True))
    assert Path(f"/proc/{vmm}/cwd/disk").stat().st_blocks * 512 <= DISK + MIB
    if group := node_cgroup(rig):
        group /= str(Path(f"/proc/{vmm}").stat().st_uid)
        assert (group / "cgroup.procs").read_text().split() == [str(vmm)]
        assert (group / "cpu.max").read_text().split() == ["200000", "100000"]
        most = int((group / "memory.max").read_text())
        assert int((group / "memory.peak").read_text()) <= most <= MEMORY + MEMORY // 64 + EMULATOR
        assert int((group / "pids.peak").read_text()) <= int((group / "pids.max").read_text())
        assert "oom_kill 0" in (group / "memory.events").read_text()
    running.kill()
    assert box.exec("rm -f /filler; echo usable").stdout == "usable\n"


def test_a_box_that_would_fill_the_node_waits_and_loses_nothing(rig, neighbour):
    box = rig.client.boxes.create("filler")
    box.files.write("/block", block := os.urandom(MIB))
    with full_disk(rig, leave=100 * MIB):
        writing = box.exec(f"cat {'/block ' * 110} >/large && sync /large", background=True)
        rig.wait_for("filler", "FrozenByFullDisk")
        neighbour()
        eventually(lambda: box.refresh().details.holds("Stalled"))
        with pytest.raises(BoxFailedError, match="the node's disk is nearly full"):
            box.exec("true")
        rig.cluster.kill(NODE)
        rig.cluster.start(NODE)
        neighbour()
        assert process_state(rig.vmm_of("filler")) == "T"
        assert shutil.disk_usage(rig.state).free > 0
    rig.wait_for("filler", "Running")
    assert writing.wait().exit_code == 0
    box.restart()  # So that it reads from the disk.
    assert box.files.read("/large") == block * 110


def test_a_node_with_no_room_at_all_restarts_and_deletes(rig, census):
    kept, doomed = rig.client.boxes.create("kept"), rig.client.boxes.create("doomed")
    kept.exec("echo unsynced >/file").check()
    with full_disk(rig):
        rig.wait_for("kept", "FrozenByFullDisk")
        kept.stop(wait=0)
        rig.cluster.kill(NODE)
        rig.cluster.start(NODE)
        doomed.delete()
    rig.wait_for("kept", "Stopped")
    kept.start()
    assert kept.files.read_text("/file") == "unsynced\n"
