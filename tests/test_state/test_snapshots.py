import json

import pytest

from boxwright.sdk import Client, errors
from tests.support.waiting import eventually
from tests.test_state.conftest import mark, marks


def test_a_snapshot_outlives_its_box_and_boxes_outlive_their_snapshot(cluster, client, create):
    with create("origin", env={"FROM": "origin"}) as origin:
        echo = origin.exec(["cat"], stdin=True, background=True)
        whole = origin.snapshot("whole", labels={"kind": "whole"})
        mark(origin, "second")
        disk = origin.snapshot(memory=False)
        echo.write("still open", close=True)
        assert echo.wait().stdout == "still open"

    assert [(each.ready, each.memory, each.box) for each in (whole, disk)] == [
        (True, True, "origin"),
        (True, False, "origin"),
    ]
    assert [each.uid for each in client.snapshots.list(box="origin")] == [whole.uid, disk.uid]
    assert client.snapshots.list({"kind": "whole"}) == [client.snapshots.get("whole")]
    assert client.snapshots.list(box="other") == []
    live, cold = client.boxes.create(snapshot=whole), client.boxes.create(snapshot=disk.name, wait=3000)
    folders = [cluster.state_dir("node-1") / "snapshots" / each.uid for each in (whole, disk)]
    assert all(folder.exists() for folder in folders)
    for snapshot in (whole, disk, disk):
        client.snapshots.delete(snapshot)
    eventually(lambda: not any(folder.exists() for folder in folders))

    live.pause()
    live.resume()
    assert (marks(live), marks(cold)) == (["first", "first"], ["second"])
    assert [[each.execution_id for each in box.executions()].count(echo.id) for box in (live, cold)] == [1, 0]
    assert cold.exec("echo $FROM $(hostname)").stdout.split() == ["origin", cold.name]
    with pytest.raises(errors.SnapshotNotFoundError):
        client.boxes.create(snapshot=whole)
    assert len(client.boxes.list()) == 2


def test_a_rollback_goes_back_in_place_and_one_that_fails_changes_nothing(cluster, namespace, client, cli, create):
    box = create("box")
    assert cli.text("snapshot", "create", "box", "saved", "-l", "a=b") == "saved\n"
    assert cli.text("snapshot", "ls", "-l", "a=b").splitlines()[1].split()[:4] == [
        "saved",
        "box",
        "Taken",
        "memory,disk",
    ]
    before = box.info
    for word in ("second", "third"):
        mark(box, word)
        box.rollback("saved")
        assert marks(box) == ["first", "first"]
    assert box.info.box_id == before.box_id
    assert box.info.details.started_at > before.details.started_at

    mark(box, "kept")
    metadata, spec = {"name": "elsewhere"}, {"boxRef": {"name": "none"}}
    cluster.apply(
        {"apiVersion": "boxwright.dev/v1alpha1", "kind": "Snapshot", "metadata": metadata, "spec": spec}, namespace
    )
    with pytest.raises(errors.InvalidStateError, match="has not been taken"):
        box.rollback("elsewhere")
    taken = {"type": "Ready", "status": "True", "reason": "Taken"}
    status = {"boxUid": "x", "nodeName": "far", "image": before.details.image.to_json(), "conditions": [taken]}
    patch = json.dumps({"status": status})
    cluster.kubectl("patch", "-n", namespace, "snapshot/elsewhere", "--subresource=status", "--type=merge", "-p", patch)
    with pytest.raises(errors.BoxFailedError, match="is kept on far"):
        box.rollback("elsewhere")
    with pytest.raises(errors.SnapshotNotFoundError):
        box.rollback("missing")
    box.update(security={"no_new_privileges": True})
    with pytest.raises(errors.BoxFailedError, match="saved with other security settings"):
        box.rollback("saved")
    box.update(security={"no_new_privileges": False})
    assert (marks(box), box.refresh().spec.reset) == (["kept", "kept"], None)

    rules = [{"apiGroups": ["boxwright.dev"], "resources": ["boxes", "boxes/exec", "snapshots"], "verbs": ["*"]}]
    with Client(
        url=cluster.url, api_key=cluster.new_api_key(namespace, cluster.new_account(namespace, rules))
    ) as other:
        handle, reset = other.boxes.get("box"), {"token": "x", "snapshot_ref": "saved"}
        for call in (
            lambda: other.boxes.create(snapshot="saved"),
            lambda: handle.rollback("saved"),
            lambda: handle.update(reset=reset),
        ):
            with pytest.raises(errors.PermissionDeniedError, match="snapshots/restore"):
                call()

    cli("snapshot", "restore", "box", "saved")
    assert marks(box) == ["first", "first"]
    box.reset()
    assert marks(box) == []
    cli("snapshot", "rm", "saved")
    assert "snapshot_not_found" in cli.complaint("snapshot", "rm", "saved")
