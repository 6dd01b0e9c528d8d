import pytest

from boxwright.sdk import errors


def text(pieces):
    return "".join(piece.text for piece in pieces)


def test_the_life_of_a_box(one_client):
    main = 'cat /etc/note; echo "$A"; sleep 1000'
    with one_client.boxes.create("life", command=main, env={"A": "first"}, files={"/etc/note": "one\n"}) as box:
        box.attach().wait_for_output("first")
        assert (text(box.logs()), text(box.logs(tail=1))) == ("one\nfirst\n", "first\n")
        assert next(box.logs(follow=True)).text.startswith("one")
        assert [each.is_main_session for each in box.executions()] == [True]
        box.files.write("/kept", "data")

        other = box.exec(["sleep", "1000"], background=True)
        box.reload(files={"/etc/note": "two\n"})
        box.attach().wait_for_output("two")
        assert other.info().status == "running"

        assert box.stop().status == "stopped"
        with pytest.raises(errors.BoxStoppedError):
            box.exec(["true"])
        assert one_client.boxes.connect("life").files.read("/kept") == b"data"

        box.restart(env={"A": "second"})
        assert box.exec("echo $A; cat /kept").stdout == "second\ndata"

        box.reset()
        assert not box.files.exists("/kept")
    with pytest.raises(errors.BoxNotFoundError):
        one_client.boxes.get("life")


def test_listing_changing_and_watching(client):
    events = client.boxes.watch({"team": "a"})
    assert next(events).type == "synced"
    boxes = [client.boxes.create(labels={"team": team}, state="Stopped") for team in "aaab"]
    assert (next(events).type, boxes[0].info.labels) == ("created", {"team": "a"})
    listed = client.boxes.list({"team": "a"}, page_size=2)
    assert sorted(box.name for box in listed) == sorted(box.name for box in boxes[:3])
    assert boxes[3].update(labels={"team": "c"}, ttl="1h").spec.lifecycle.ttl == 3600
    assert [box.name for box in client.boxes.list("team notin (a,b),team")] == [boxes[3].name]
    for box in boxes:
        box.delete()
    assert next(event for event in events if event.type == "deleted").box.name == boxes[0].name


def test_an_exec_is_appended_to_those_that_the_box_shows(client):
    first = {"name": "first", "command": ["true"], "timeout": "90s"}
    with client.boxes.create(state="Stopped", execs=[first]) as box:
        info = box.update(execs=[*box.info.spec.execs, {"name": "second", "command": ["true"]}])
        assert [each.name for each in info.spec.execs] == ["first", "second"]
        with pytest.raises(errors.InvalidArgumentError, match="cannot be changed"):
            box.update(execs=[first | {"timeout": "91s"}, info.spec.execs[1]])


def test_one_key_gives_one_box(client):
    with client.boxes.create(idempotency_key="job 7 é", state="Stopped") as box:
        assert client.boxes.create(idempotency_key="job 7 é", state="Stopped").info.uid == box.info.uid
        with pytest.raises(errors.AlreadyExistsError):
            client.boxes.create(box.name)


def test_a_handle_spares_a_later_box_of_the_same_name(one_client):
    first = one_client.boxes.create("reused", state="Stopped")
    first.delete()
    with one_client.boxes.create("reused", state="Stopped") as second:
        first.delete()
        assert second.refresh().uid != first.info.uid


@pytest.mark.parametrize(
    ("spec", "named"),
    [({"imagee": "x"}, "imagee"), ({"memory": "lots"}, "memory"), ({"ttl": "soon"}, "ttl"), ({"size": {1}}, "set")],
)
def test_a_bad_spec_is_refused_by_name(one_client, spec, named):
    with pytest.raises(errors.InvalidArgumentError, match=named):
        one_client.boxes.create(**spec)


@pytest.mark.parametrize("name", ["", "..", "shared/exec", "shared?x=1", "é"])
def test_a_name_cannot_reach_another_route(client, name):
    with pytest.raises((errors.InvalidArgumentError, errors.BoxNotFoundError)):
        client.boxes.get(name)


def test_metrics_and_the_gateways_facts(client, box):
    now = box.metrics(since=0)
    assert 0 < now.memory_bytes < now.memory_limit_bytes
    assert all(sample.time <= now.time for sample in now.history)
    assert client.config().sizes["small"].memory_mib == 512
