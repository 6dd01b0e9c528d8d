"""The boxes that a model makes, and those that it must leave alone."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx

from boxwright.sdk.aio.box import AsyncBox
from boxwright.sdk.tools import Policy, Toolbox, context
from tests.support.waiting import eventually
from tests.test_tools.conftest import data, fails, succeeds
from tests.test_tools.test_in_a_box import execution_in

SMALL = {"memory": "256Mi"}
DAY = 24 * 3600


def names(tools):
    return {each["box"] for each in data(tools, "list_boxes")}


def test_a_box_from_create_to_delete(client, workspace):
    with Toolbox(client, Policy(spec=SMALL | {"env": {"A": "the user's"}}, public_ports=True)) as tools:
        assert "base" in data(tools, "list_presets")
        box = data(tools, "create_box", command="echo $A; cd /tmp; exec python -m http.server 8000")["box"]
        eventually(lambda: data(tools, "get_box", box=box)["listening_ports"] == [8000])
        assert succeeds(tools, "logs", box=box).startswith("the user's")
        assert "the user's" not in succeeds(tools, "get_box", box=box)

        succeeds(tools, "write_file", box=box, path="/tmp/state", content="saved")
        url = data(tools, "expose_port", box=box, port=8000, public=True)["url"]
        assert url.startswith(workspace.url)
        assert httpx.get(f"{url}state", timeout=None).text == "saved"
        snapshot = data(tools, "create_snapshot", box=box)["snapshot"]
        succeeds(tools, "write_file", box=box, path="/tmp/state", content="changed")
        fork = data(tools, "fork_box", box=box)[0]["box"]
        succeeds(tools, "restore_snapshot", box=box, snapshot=snapshot)
        copy = data(tools, "create_box", snapshot=snapshot)["box"]
        states = [succeeds(tools, "read_file", box=each, path="/tmp/state") for each in (box, fork, copy)]
        assert states == ["saved", "changed", "saved"]

        for each in box, fork, copy:  # Each would come to rest if its agent crashed, and lose nothing.
            lifecycle = client.boxes.get(each).info.spec.lifecycle
            assert (lifecycle.idle_timeout, lifecycle.ttl) == (600, DAY)
            assert (lifecycle.on_expiry, lifecycle.remove_after) == ("Pause", None)

        with Toolbox(client) as stranger:
            assert names(stranger) == set()
            assert "is not yours" in fails(stranger, "create_box", snapshot=snapshot)
            assert "is not yours" in fails(stranger, "delete_snapshot", snapshot=snapshot)
        with Toolbox(client, Policy(scope=tools.scope, boxes=[workspace.box])) as borrower:
            assert "snapshot of itself" in fails(borrower, "restore_snapshot", box=workspace.box, snapshot=snapshot)
        succeeds(tools, "delete_box", box=fork)
        assert names(tools) == {box, copy}
        succeeds(tools, "delete_snapshot", snapshot=snapshot)
        assert data(tools, "list_snapshots") == []
        left = data(tools, "create_snapshot", box=copy)["snapshot"]
    assert not {box, copy} & {each.name for each in client.boxes.list()}
    eventually(lambda: left not in {each.name for each in client.snapshots.list()})


def test_a_box_whose_lease_ran_out_comes_back_with_its_processes(client, monkeypatch):
    with Toolbox(client, Policy(spec=SMALL)) as tools:
        box = client.boxes.get(data(tools, "create_box")["box"])
        execution = execution_in(succeeds(tools, "exec", box=box.name, command="cat", wait=600))
        box.update(ttl="1s", wait=0)
        eventually(lambda: box.refresh().details.reason == "Expired" and box.info.status == "paused")

        # The lease that has run out is one of a second, and its renewal is one of a day.
        set_ttl = AsyncBox.set_ttl
        monkeypatch.setattr(context, "_LEASE", timedelta(seconds=1))
        monkeypatch.setattr(context, "_RENEW_AFTER", timedelta(0))
        monkeypatch.setattr(AsyncBox, "set_ttl", lambda box, _: set_ttl(box, DAY))
        text = succeeds(tools, "send_input", box=box.name, execution=execution, text="alive\n", end=True, wait=600)
        assert text.startswith("alive\n[Exit code 0")


def test_no_tool_touches_a_box_that_is_not_the_models(client, workspace):
    samples = {"string": "a", "integer": 1, "number": 1, "array": ["a"]}
    with Toolbox(client) as tools:
        for tool in tools.tools.values():
            fields = tool.schema["properties"]
            if "box" in fields:
                needed = {name: fields[name] for name in tool.schema["required"]}
                arguments = {name: each.get("enum", [samples[each["type"]]])[0] for name, each in needed.items()}
                text = fails(tools, tool.name, **arguments | {"box": workspace.box})
                assert "is not yours" in text or "(invalid_argument)" in text, tool.name
                assert "is not yours" in text or tool.name.startswith(("browser", "desktop"))


def test_a_lent_box_is_listed_but_cannot_be_deleted(tools, client, workspace):
    assert workspace.box in names(tools)
    assert "only lent" in fails(tools, "delete_box", box=workspace.box)
    with Toolbox(client, Policy(boxes=[client.boxes.get(workspace.box).info.box_id])) as by_id:
        assert data(by_id, "get_box", box=workspace.box)["box"] == workspace.box
    with Toolbox(client, Policy(all_boxes=True)) as everything:
        assert data(everything, "get_box", box=workspace.box)["status"] == "running"
    assert client.boxes.get(workspace.box).info.spec.lifecycle.ttl is None


def test_the_users_spec_and_limit_hold(client):
    policy = Policy(scope="limited", max_boxes=1, spec=SMALL | {"image_ref": "base", "ttl": "1h", "state": "Stopped"})
    with Toolbox(client, policy) as tools, ThreadPoolExecutor() as pool:
        assert "has settled the image" in fails(tools, "create_box", image="other")
        assert "has settled the size" in fails(tools, "create_box", size="large")
        results = list(pool.map(tools.call, ["create_box"] * 3))
        assert sorted("you may have 1 boxes" in each.text for each in results) == [False, True, True]
    with Toolbox(client, policy) as later:  # A scope with a name outlasts its toolbox.
        (box,) = names(later)
        assert client.boxes.get(box).info.spec.lifecycle.ttl == 3600
        succeeds(later, "delete_box", box=box)
