"""What a node does for saved state when things go wrong: crashes, a full disk, and damage."""

import json
import os
import time

from boxwright.node.saves import Save
from tests.support.boxes import BoxHandle, condition, pids_of
from tests.support.waiting import eventually

# /dev/shm is memory, so only a box whose memory was kept has the mark.
MARK = "echo kept >/dev/shm/mark; echo written >/file"
LOOK = "cat /file; cat /dev/shm/mark 2>/dev/null || echo fresh"


def folder_of(box):
    return box.cluster.state_dir(box.node) / "boxes" / box.uid


def snapshot(box, name, **spec):
    manifest = {"apiVersion": "boxwright.dev/v1alpha1", "kind": "Snapshot", "metadata": {"name": name}}
    return box.cluster.apply(manifest | {"spec": {"boxRef": {"name": box.name}, **spec}}, box.namespace)


def wait_for_snapshot(box, name, reason="Taken"):
    def reached():
        status = box.cluster.get("snapshots", name, box.namespace)["status"]
        assert condition(status).get("reason") == reason, status
        return status

    return eventually(reached)


def flip_a_byte(path):
    with path.open("r+b") as file:
        offset = file.seek(0, os.SEEK_DATA)
        byte = file.read(1)
        file.seek(offset)
        file.write(bytes([byte[0] ^ 1]))


def test_a_pause_survives_a_crash_of_the_agent_at_each_step(create, cluster):
    box = create()
    box.output(MARK)
    saved, draft = folder_of(box) / "saved", folder_of(box) / ".draft"

    def crash_at(sign):
        while not sign():  # The steps are too short for `eventually`.
            assert cluster.pid("node-1")
            time.sleep(0.001)
        cluster.kill("node-1")

    for sign in (draft.exists, lambda: (draft / "system").exists() or saved.exists(), saved.exists):
        box.edit(state="Paused")
        crash_at(lambda: sign() or saved.exists())  # noqa: B023
        box.edit(state="Running")
        cluster.start("node-1")
        assert box.output(LOOK) == "written\nkept"
        eventually(lambda: not saved.exists() and not draft.exists())

    jail = json.loads((folder_of(box) / "record.json").read_text())["run"]["jail"]
    box.edit(state="Paused")
    assert box.wait(reason="Paused")["phase"] == "Paused"
    assert not pids_of(jail)
    storage = eventually(lambda: box.get()["status"].get("storage"))
    assert storage == {"place": "Node", "message": "the installation has no bucket"}
    box.edit(state="Running")
    crash_at(lambda: '"pause":null' in (folder_of(box) / "record.json").read_text())
    cluster.start("node-1")
    assert box.output(LOOK) == "written\nkept"


def test_damaged_state_says_so_and_the_disk_still_starts(create, cluster, namespace):
    box = create()
    box.output(MARK)
    uids = {name: snapshot(box, name)["metadata"]["uid"] for name in ("memory", "disk", "foreign")}
    folders = {name: cluster.state_dir(box.node) / "snapshots" / uid for name, uid in uids.items()}
    for name in uids:
        wait_for_snapshot(box, name)
    flip_a_byte(next(folders["memory"].glob("state*")))
    flip_a_byte(folders["disk"] / "disk")
    save = Save.open(folders["foreign"])
    memory = save.manifest.memory
    elsewhere = memory.model_copy(update={"needs": memory.needs.replace(cpu="riscv64")})
    save.manifest = save.manifest.model_copy(update={"memory": elsewhere})
    save.seal()

    copy = BoxHandle(cluster, namespace, snapshotRef={"name": "memory"})
    assert "is damaged" in condition(copy.wait(reason="MemoryNotRestorable"))["message"]
    copy.edit(restartToken="1")

    box.output("echo later >/file")
    box.edit(reset={"token": "1", "snapshotRef": {"name": "disk"}})
    assert "'disk' is damaged" in condition(box.wait(reason="SavedStateDamaged"))["message"]
    box.edit(reset=None)
    assert box.output(LOOK) == "later\nkept"
    box.edit(reset={"token": "2", "snapshotRef": {"name": "foreign"}})
    assert "on the CPU riscv64" in condition(box.wait(reason="ResetFailed"))["message"]
    box.edit(reset=None)
    assert box.output(LOOK) == "later\nkept"
    box.edit(reset={"token": "3", "snapshotRef": {"name": "foreign"}}, state="Stopped")
    box.wait(reason="Stopped")
    box.edit(state="Running")
    assert box.output(LOOK) == copy.output(LOOK) == "written\nfresh"
