"""The node's decisions that need no VM."""

import os
import random
import typing

import pytest

from boxwright.crds.box import ExecStatus, Security
from boxwright.crds.node_report import Budget
from boxwright.crds.shape import Shape
from boxwright.crds.workload import Capability
from boxwright.linux.credentials import CAPABILITIES
from boxwright.node.boxes import results
from boxwright.node.boxes.identity import capabilities
from boxwright.node.boxes.problems import Problem
from boxwright.node.boxes.room import Room
from boxwright.node.disks import copy_disk
from boxwright.protocol import messages


def test_the_api_and_the_guest_know_the_same_capabilities():
    assert set(typing.get_args(Capability)) == {"ALL", *CAPABILITIES}


def test_a_dropped_capability_is_never_granted():
    chance = random.Random(3)
    for _ in range(300):
        add, drop = (chance.sample(["ALL", "KILL", "NET_RAW", "NET_ADMIN", "SYS_ADMIN"], 2) for _ in range(2))
        granted = set(capabilities(Security.model_validate({"capabilities": {"add": add, "drop": drop}})))
        assert not granted & set(drop)
        assert set(add) - set(drop) - {"ALL"} <= granted
        assert "ALL" not in drop or granted <= set(add)


def test_a_box_that_does_not_fit_is_woken_when_another_leaves():
    room, woken = Room(Budget(cpus=4, memory=1000, disk=1000)), []
    room.take("a", Shape(3, 100, 100), list)
    with pytest.raises(Problem, match=r"lacks cpus \(needs 2, has 1 free\)$"):
        room.take("b", Shape(2, 100, 100), lambda: woken.append("b"))
    room.hold("a", Shape(0, 0, 100))
    assert woken == ["b"]
    room.take("b", Shape(2, 100, 100), list)


def test_a_stopped_box_keeps_the_disk_that_it_has_under_a_smaller_budget():
    room = Room(Budget(cpus=4, memory=1000, disk=10))
    room.hold("a", Shape(0, 0, 100))
    room.take("a", Shape(1, 100, 100), list)
    with pytest.raises(Problem, match="disk"):
        room.take("a", Shape(1, 100, 101), list)


def test_a_lying_guest_cannot_spoil_a_status():
    ending = messages.Exit(code=2**62, signal=2**62, timed_out=False, time=-1e300)
    process = messages.ProcessInfo(
        id="",
        argv=[],
        started=1e300,
        exit=ending,
        finished=True,
        restarts=-5,
        terminal=False,
        output_size=0,
        revision=0,
    )
    report = messages.Report(process=process, stdout="\ud800" * 10**6, stderr="", truncated=False)
    status = results.finished_exec(ExecStatus(name="a", state="Running"), report)
    assert len(status.model_dump_json()) < 5000
    assert (status.exit_code, results.main_status(process).restarts) == (2**31 - 1, 0)


def test_a_copied_disk_keeps_its_holes(tmp_path):
    with (tmp_path / "a").open("wb") as disk:
        disk.truncate(1 << 32)
        os.pwrite(disk.fileno(), b"middle", 1 << 31)
    copy_disk(tmp_path / "a", tmp_path / "b")
    with (tmp_path / "b").open("rb") as copy:
        found = os.fstat(copy.fileno())
        assert (os.pread(copy.fileno(), 7, 1 << 31), found.st_size) == (b"middle\0", 1 << 32)
        assert found.st_blocks < 1000
