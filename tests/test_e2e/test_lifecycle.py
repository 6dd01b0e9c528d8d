from datetime import datetime, timedelta
from pathlib import Path

from tests.support.boxes import condition, sh
from tests.support.images import Image, busybox, file, write_layout
from tests.support.waiting import eventually


def test_stop_and_start_keep_the_disk_and_run_nothing_twice(create):
    box = create(files=[{"path": "/f", "content": "spec"}], execs=[sh("once", "echo x >>/count; echo mine >/f")])
    long = box.append("echo begun; sleep 900")
    eventually(lambda: len(box.wait().get("execs", [])) == 2)
    vmm = box.vmm_pid()
    box.edit(state="Stopped")
    status = box.wait(reason="Stopped")
    assert (status["phase"], condition(status)["status"]) == ("Stopped", "True")
    assert box.result(long).items() >= {"state": "Interrupted", "error": "the box was stopped"}.items()
    assert not Path(f"/proc/{vmm}").exists()
    box.edit(state="Running")
    assert box.output("cat /count /f") == "x\nmine"


def test_an_edit_waits_for_a_restart_and_says_so(create):
    box = create(env=[{"name": "A", "value": "old"}])
    box.output("echo kept >/kept")
    box.edit(env=[{"name": "A", "value": "new"}], user="user")
    assert "changes to user, env" in condition(box.wait("RestartRequired"), "RestartRequired")["message"]
    assert box.output("echo $A") == "old"
    box.edit(restartToken="1")
    assert box.output("echo $A $(id -un); cat /kept") == "new user\nkept"
    assert condition(box.wait(), "RestartRequired")["status"] == "False"


def test_a_reload_renews_files_and_the_main_process_in_the_same_vm(create):
    box = create(command=["sleep", "900"], restartPolicy="Always", files=[{"path": "/f", "content": "spec"}])
    box.output("echo mine >/f")
    vmm = box.vmm_pid()
    box.edit(command=["sleep", "901"], reloadToken="1")
    assert box.output("cat /f; echo; ps -o args | grep '^sleep 9'") == "spec\nsleep 901"
    assert (box.vmm_pid(), condition(box.wait(), "RestartRequired")["status"]) == (vmm, "False")


def test_a_reset_starts_over_and_can_follow_the_tag(create, registry, tmp_path):
    def push(version):
        return registry.push(write_layout(tmp_path / version, Image([busybox(), [file("v", version)]])), "test/reset:1")

    box = create(image=push("one"), execs=[sh("once", "touch /mine")])
    box.wait("ExecsFinished")
    push("two")
    box.edit(reset={"token": "a"})
    assert box.output("cat /v; ls /mine 2>/dev/null; true") == "one"
    box.edit(reset={"token": "b", "pull": True})
    assert box.output("cat /v; touch /mine") == "two"
    box.edit(reset=None)
    assert box.output("ls /mine") == "/mine"


def test_a_ttl_can_be_changed_and_an_expired_box_restarted(create):
    box = create(lifecycle={"ttl": "1h30m"})
    status = box.wait()
    lifetime = datetime.fromisoformat(status["expiresAt"]) - datetime.fromisoformat(status["startedAt"])
    assert abs(lifetime - timedelta(minutes=90)) < timedelta(seconds=1)
    box.output("echo kept >/kept")
    box.edit(lifecycle={"ttl": "1ms"})
    assert box.wait(reason="Expired")["phase"] == "Stopped"
    box.edit(lifecycle=None, restartToken="again")
    assert box.output("cat /kept") == "kept"
    assert "expiresAt" not in box.wait()


def test_boxes_that_ask_for_it_are_deleted(create):
    expiring, stopping = create(lifecycle={"ttl": "2s", "onExpiry": "Delete"}), create(lifecycle={"removeOnStop": True})
    stopping.wait()
    stopping.edit(state="Stopped")
    eventually(lambda: expiring.get() is None and stopping.get() is None)


def test_a_box_created_stopped_starts_later(create):
    box = create(state="Stopped", execs=[sh("first", "echo ran")])
    assert box.wait(reason="Stopped").get("execs", []) == []
    box.edit(state="Running")
    assert box.result("first")["stdout"] == "ran\n"


def test_a_box_that_outgrows_its_node_waits_and_loses_nothing(create):
    box = create()
    box.output("echo kept >/kept")
    box.edit(resources={"memory": "100Ti"}, restartToken="1")
    assert "lacks memory (needs 100Ti" in condition(box.wait(reason="NoRoom"))["message"]
    box.edit(resources=None)
    assert box.output("cat /kept") == "kept"
