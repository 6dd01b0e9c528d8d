import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.boxes import condition, pids_of, sh
from tests.support.images import Image, busybox, file, write_layout
from tests.support.waiting import eventually


def leftovers(cluster, *boxes):
    """The folders of these boxes, and the jails of node-1 that hold a VM of no box or belong to a deleted one."""
    state = cluster.state_dir("node-1")
    found = [path for box in boxes if (path := state / "boxes" / box.uid).exists()]
    try:
        return found + [disk for disk in state.glob("jails/*/disk") if disk.stat().st_nlink == 1] + drafts(cluster)
    except FileNotFoundError as vanishing:
        return [vanishing]


def drafts(cluster):
    return list(cluster.state_dir("node-1").glob("images/*/templates/.*"))


def test_a_missing_secret_is_named_and_heals(cluster, namespace, create):
    box = create(env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "k"}}}])
    assert "api" in condition(box.wait("Stalled"))["message"]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "api"}, "stringData": {"k": "hunter2"}}
    cluster.apply(secret, namespace)
    eventually(lambda: "boxwright.dev/in-guest" in condition(box.wait("Stalled"))["message"])
    secret["metadata"]["annotations"] = {"boxwright.dev/in-guest": "true"}
    cluster.apply(secret, namespace)
    assert box.output("echo ${#TOKEN}") == "7"
    assert "hunter2" not in str(box.get()) + cluster.log("node-1") + cluster.log("operator")
    assert "hunter2" not in (cluster.state_dir("node-1") / "boxes" / box.uid / "record.json").read_text()


def test_an_unknown_user_is_named_and_heals(create):
    box = create(user="mallory", execs=[sh("who", "id -un")])
    assert "'mallory'" in condition(box.wait(reason="UnknownUser"), "Stalled")["message"]
    box.edit(user="user")
    assert box.result("who")["stdout"] == "user\n"


def test_a_missing_image_is_named_and_heals(create, registry, small_image, tmp_path):
    box = create(image=f"{registry.host}/test/busybox:later")
    assert "test/busybox:later" in condition(box.wait(reason="ImageNotFound"))["message"]
    layout = write_layout(tmp_path, Image([busybox()]))
    registry.push(layout, "test/busybox:later")
    assert box.wait()["image"]["digest"] == layout.digest


@pytest.mark.parametrize(
    ("spec", "reason", "named"),
    [
        ({"command": ["no-such-server"]}, "MainProcessFailed", "no-such-server"),
        (
            {"command": ["sh", "-c", "echo bad flag >&2; exit 2"], "readiness": {"port": 1}},
            "MainProcessFailed",
            "bad flag",
        ),
        ({"files": [{"path": "/etc/passwd/x", "content": ""}]}, "FileNotWritten", "/etc/passwd"),
        ({"workingDir": "/etc/passwd"}, "StartFailed", "/etc/passwd"),
    ],
    ids=["no program", "early exit", "file", "folder"],
)
def test_what_keeps_a_box_from_ready_is_named(cluster, create, spec, reason, named):
    box = create(**spec)
    assert named in condition(box.wait(reason=reason), "Stalled")["message"]
    box.delete()
    eventually(lambda: box.get() is None and not leftovers(cluster, box))


def test_a_dead_vm_fails_its_box_and_a_restart_has_the_disk(create):
    box = create(execs=[sh("first", "echo kept >/kept; sync"), sh("cut", "sleep 901")], command=["sleep", "900"])
    eventually(lambda: len(box.wait().get("execs", [])) == 2)
    os.kill(box.vmm_pid(), signal.SIGKILL)
    status = box.wait(reason="VmDied")
    assert (status["phase"], status["execs"][1]["state"], status["main"]["running"]) == ("Failed", "Interrupted", False)
    box.edit(restartToken="1")
    assert box.output("cat /kept; ps -o args | grep '^sleep 9'") == "kept\nsleep 900"


def test_a_dead_box_still_expires_and_is_still_removed(create):
    expiring, resting = create(lifecycle={"ttl": "1h", "onExpiry": "Delete"}), create(lifecycle={"removeAfter": "1s"})
    for box in (expiring, resting):
        box.wait()
        os.kill(box.vmm_pid(), signal.SIGKILL)
    expiring.wait(reason="VmDied")
    expiring.edit(lifecycle={"ttl": "1s", "onExpiry": "Delete", "renewToken": "1"})
    eventually(lambda: expiring.get() is None and resting.get() is None)


def test_an_agent_restart_repeats_and_loses_nothing(cluster, create):
    script = "echo x >>/count; until [ -e /go ]; do sleep 0.2; done; cat /count"
    busy, doomed, dying = create(execs=[sh("waits", script)]), create(), create()
    eventually(lambda: busy.wait().get("execs"))
    doomed.wait()
    dying.wait()
    pids = {box: box.vmm_pid() for box in (busy, doomed, dying)}
    cluster.kill("node-1")
    try:
        doomed.delete()
        os.kill(pids[dying], signal.SIGKILL)
        busy.edit(files=[{"path": "/go", "content": "now"}])
    finally:
        cluster.start("node-1")
    assert busy.result("waits")["stdout"] == "x\n"
    assert busy.vmm_pid() == pids[busy]
    assert dying.wait(reason="VmDied")["phase"] == "Failed"
    eventually(lambda: doomed.get() is None and not leftovers(cluster, doomed))


def test_a_frozen_vm_can_be_deleted(cluster, create):
    box = create()
    box.wait()
    pid = box.vmm_pid()
    uid = Path(f"/proc/{pid}").stat().st_uid
    os.kill(pid, signal.SIGSTOP)
    box.append("true")
    box.delete()
    eventually(lambda: box.get() is None and not leftovers(cluster, box) and not pids_of(uid))
    assert not list(Path("/sys/fs/cgroup").glob(f"boxwright-*/{uid}"))


def test_deleting_a_box_mid_boot_leaves_nothing(cluster, create):
    box = create(resources={"memory": "202Mi"})
    eventually(lambda: [draft for draft in drafts(cluster) if f"-{202 << 20}-" in draft.name])
    box.delete()
    eventually(lambda: box.get() is None and not leftovers(cluster, box))
    assert not list(cluster.state_dir("node-1").glob(f"images/*/templates/*-{202 << 20}-*"))


def test_simultaneous_boxes_share_one_pull_and_one_template(cluster, create, registry, tmp_path):
    layout = write_layout(tmp_path, Image([busybox(), [file("crowd")]]))
    image = registry.push(layout, "test/crowd:1")
    boxes = [create(image=image, execs=[sh("name", "hostname")]) for _ in range(4)]
    assert [box.result("name")["stdout"] for box in boxes] == [f"{box.name}\n" for box in boxes]
    downloads = [line for line in registry.requests() if line.startswith("GET /v2/test/crowd/blobs/")]
    manifest = json.loads(layout.blob(layout.digest).read_bytes())
    assert [sum(layer["digest"] in line for line in downloads) for layer in manifest["layers"]] == [1, 1]
    memories = {os.stat(f"/proc/{box.vmm_pid()}/cwd/memory").st_ino for box in boxes}
    stems = {path.stat().st_ino for path in cluster.state_dir("node-1").glob("stems/*/*/memory")}
    assert len(memories - stems) == 1


def test_a_stop_that_an_agent_crash_cut_short_is_finished(cluster, create):
    box = create(command=["sh", "-c", "trap '' TERM; sleep 900"])
    box.output("echo kept >/kept")
    record = cluster.state_dir("node-1") / "boxes" / box.uid / "record.json"
    vmm = box.vmm_pid()
    box.edit(state="Stopped")
    eventually(lambda: '"stopping":true' in record.read_text())
    cluster.kill("node-1")
    box.edit(state="Running")
    cluster.start("node-1")
    assert box.output("echo more >>/kept; cat /kept") == "kept\nmore"
    assert box.vmm_pid() != vmm


def test_what_the_agent_cannot_read_is_left_alone_and_results_are_collected(cluster, create):
    damaged, lost = create(execs=[sh("once", "true")]), create()
    late = create(execs=[sh("late", "trap 'echo result; exit 3' TERM; while :; do sleep 0.1; done")])
    eventually(lambda: late.wait().get("execs"))
    for box in (damaged, lost):
        box.wait("ExecsFinished")
        box.edit(state="Stopped")
        box.wait(reason="Stopped")
    folders = cluster.state_dir("node-1") / "boxes"
    cluster.kill("node-1")
    try:
        (folders / damaged.uid / "record.json").write_text('{"format": 2}')
        (folders / lost.uid / "disk").unlink()
        for box, state in ((damaged, "Running"), (lost, "Running"), (late, "Stopped")):
            box.edit(state=state)
    finally:
        cluster.start("node-1")
    assert damaged.wait(reason="RecordUnreadable")["execs"][0]["exitCode"] == 0
    assert (folders / damaged.uid / "record.json").read_text() == '{"format": 2}'
    assert (folders / damaged.uid / "disk").exists()
    lost.wait(reason="DiskLost")
    assert late.result("late").items() >= {"state": "Finished", "exitCode": 3, "stdout": "result\n"}.items()


def test_an_edited_file_outlasts_a_crash_and_a_lost_secret_holds_up_no_exec(cluster, namespace, create):
    metadata = {"name": "s", "annotations": {"boxwright.dev/in-guest": "true"}}
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": "v"}}, namespace)
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    box = create(env=env, files=[{"path": "/a", "content": "old"}])
    box.output("sync")
    cluster.kubectl("delete", "secret", "s", "-n", namespace)
    box.edit(files=[{"path": "/a", "content": "new"}])
    assert box.output("echo $A") == "v"
    os.kill(box.vmm_pid(), signal.SIGKILL)
    box.wait(reason="VmDied")
    box.edit(env=None, restartToken="1")
    assert box.output("cat /a") == "new"


def test_etcd_starts_again_after_a_crash(cluster, namespace):
    cluster.kill("etcd")
    cluster.start("etcd")
    assert eventually(lambda: cluster.kubectl("get", "namespace", namespace, check=False).returncode == 0)
