"""What must hold of the cluster's objects after any fault. Each check looks once, and asserts."""

from collections import Counter

from boxwright.node.saves import Save, SaveError
from tests.support.boxes import condition
from tests.test_faults.rig import process_state
from tests.test_faults.workload import MEMORY, RUNS

PLURALS = ("boxes", "snapshots", "volumes")


def status_matches_reality(rig):
    vmms = rig.vmms()
    for name, box in rig.all("boxes").items():
        status = _settled(box)
        assert status["phase"] == box["spec"].get("state", "Running"), f"{name} is not as asked: {status}"
        working = [pid for pid in rig.vmms_of(box, vmms) if process_state(pid) != "T"]
        is_running = status["phase"] == "Running"
        assert len(working) == is_running, f"{name} is {status['phase']}, and has {len(working)} VMMs at work"
        assert not is_running or condition(status, "ExecsFinished")["status"] == "True", f"{name}: {status}"
    for snapshot in rig.all("snapshots").values():
        _settled(snapshot)
    for name, volume in rig.all("volumes").items():
        status = _settled(volume)
        has_data = (rig.state / "volumes" / status.get("dataId", "none")).exists()
        assert status.get("provisioned", False) == has_data, f"{name} has data: {has_data}, but {status}"


def deletes_have_finished(rig, promises):
    for plural in PLURALS:
        for name, found in rig.all(plural).items():
            is_going = (plural, name) in promises.deleted or "deletionTimestamp" in found["metadata"]
            assert not is_going, f"the deletion of {name} has not finished: {found}"


def nothing_is_lost(rig, promises):
    """Running boxes are asked. What rests is checked on the node, and asked when the workload next starts it."""
    boxes, snapshots, _ = everything = [rig.all(plural) for plural in PLURALS]
    for plural, found in zip(PLURALS, everything, strict=True):
        assert not (gone := promises.of(plural).keys() - found.keys()), f"these {plural} are lost: {gone}"
    for name in promises.snapshots:
        _require_whole(name, rig.state / "snapshots" / snapshots[name]["metadata"]["uid"])
    for name, contents in promises.boxes.items():
        folder, phase = rig.state / "boxes" / boxes[name]["metadata"]["uid"], boxes[name]["status"]["phase"]
        if phase == "Paused":
            _require_whole(name, folder / "saved")
        if phase != "Running":
            assert (folder / "disk").exists() or not contents.files, f"the disk of {name} is lost"
            continue
        wanted = dict(contents.files)
        for path, volume in contents.volumes.items():
            wanted |= {path + file: digest for file, digest in promises.volumes[volume].files.items()}
        look = f"touch /probe && echo writable; cat {MEMORY}; echo; md5sum /probe {' '.join(wanted)}"
        result = rig.client.boxes.ref(name).exec(look)
        lines = result.stdout.splitlines()
        assert lines[0] == "writable", f"the disk of {name} has failed: {result.stderr}"
        assert contents.memory in (None, lines[1]), f"the memory of {name} is lost"
        found = {path: digest for digest, path in map(str.split, lines[2:])}
        assert not (lost := sorted(wanted.items() - found.items())), f"{name} has lost {lost}: {result.stderr}"


def no_exec_ran_twice(rig, promises):
    """And each that was acknowledged ran once."""
    for name, box in rig.all("boxes").items():
        if name in promises.boxes and box["status"]["phase"] == "Running":
            reported = {each["name"] for each in box["status"].get("execs", []) if each.get("exitCode") == 0}
            runs = Counter(rig.client.boxes.ref(name).exec(["cat", RUNS]).stdout.split())
            assert not (twice := [run for run, count in runs.items() if count > 1]), f"in {name}, {twice} ran twice"
            assert not (lost := (promises.boxes[name].runs | reported) - runs.keys()), f"in {name}, {lost} never ran"


def _settled(found):
    name, status = found["metadata"]["name"], found.get("status", {})
    is_current = status.get("observedGeneration") == found["metadata"]["generation"]
    assert is_current, f"nobody has seen the spec of {name}: {status}"
    assert condition(status).get("status") == "True", f"{name} is not ready: {status}"
    return status


def _require_whole(name, folder):
    try:
        Save.open_whole(folder)
    except SaveError as error:
        raise AssertionError(f"the save of {name} is lost: {error}") from None
