import pytest

from tests.support.waiting import eventually
from tests.test_gateway.rest import Output, events

STOPPED = {"state": "Stopped", "resources": {"disk": "64Mi"}}


def test_a_box_keeps_or_loses_its_disk_as_asked(api, new_box):
    main = ["sh", "-c", "cat /note; exec sleep infinity"]
    box = new_box(env={"A": "1"}, spec={"command": main, "files": [{"path": "/note", "content": "first"}]})
    boot = api.run(box, "echo kept > /data; cat /proc/sys/kernel/random/uuid | tee /dev/shm/boot").stdout

    api.ok("POST", f"{box}/reload", json={"spec": {"files": [{"path": "/note", "content": "second"}]}})
    eventually(lambda: Output().add(api.get(f"{box}/logs")).stdout.endswith(b"second"))
    assert api.run(box, "cat /dev/shm/boot").stdout == boot

    assert api.ok("POST", f"{box}/stop")["status"] == "stopped"
    assert api.refused("POST", f"{box}/exec", json={"command": "true"})["reason"] == "box_stopped"
    assert api.ok("POST", f"{box}/start")["status"] == "running"
    assert api.run(box, "cat /data; echo $A").stdout == b"kept\n1\n"

    api.ok("POST", f"{box}/restart", json={"spec": {"env": [{"name": "A", "value": "2"}]}})
    assert api.run(box, "cat /data; echo $A").stdout == b"kept\n2\n"

    api.ok("POST", f"{box}/reset", json={"pull": True})
    assert api.run(box, "test -e /data").exit_code == 1

    api.ok("DELETE", box, params={"wait": 300})
    assert api.refused("GET", box)["reason"] == "box_not_found"


def test_a_command_waits_for_a_starting_box_and_stop_can_remove_it(api):
    wanted = {"spec": {"lifecycle": {"removeOnStop": True}}}
    box = f"boxes/{api.ok('POST', 'boxes', json=wanted, params={'wait': 0})['name']}"
    assert api.run(box, "echo up").stdout == b"up\n"
    assert api.ok("POST", f"{box}/stop")["status"] == "stopped"
    assert api.refused("GET", box)["status"] == 404


def test_connecting_to_a_running_box_changes_nothing(api, user, box):
    assert user(("get", "boxes")).ok("POST", f"{box}/start")["generation"] == api.ok("GET", box)["generation"]


def test_a_key_makes_create_idempotent(api):
    options = {"json": {"spec": STOPPED}, "headers": {"Idempotency-Key": "k"}}
    first, again = api.ok("POST", "boxes", **options), api.ok("POST", "boxes", **options)
    assert first["uid"] == again["uid"]
    assert "different request" in api.refused("POST", "boxes", **options | {"json": {"cpus": 2}})["message"]
    assert api.refused("POST", "boxes", json={"name": first["name"]})["code"] == "already_exists"
    api.ok("DELETE", f"boxes/{first['name']}")


def test_lists_by_label_in_pages(api, new_box):
    wanted = {new_box(labels={"list": "yes"}, spec=STOPPED) for _ in range(3)}
    new_box(labels={"list": "no"}, spec=STOPPED)
    query = {"labels": "list=yes", "pageSize": 2}
    first = api.ok("GET", "boxes", params=query)
    second = api.ok("GET", "boxes", params=query | {"pageToken": first["next_page_token"]})
    assert {f"boxes/{each['name']}" for each in first["boxes"] + second["boxes"]} == wanted
    assert (len(first["boxes"]), second["next_page_token"]) == (2, None)
    assert api.ok("GET", "boxes", params=query | {"status": "running"})["boxes"] == []


def test_events_tell_a_life(api, new_box):
    with api.stream("GET", "events", params={"labels": "life in (a, b),!other"}) as response:
        stream = events(response)
        assert next(stream) == {"type": "synced", "box": None}
        new_box(name="unrelated", spec=STOPPED)
        api.ok("DELETE", new_box(name="life", labels={"life": "a"}, spec=STOPPED))
        seen = [next(stream)]
        while seen[-1]["type"] != "deleted":
            seen.append(next(stream))
    assert seen[0]["type"] == "created"
    assert {event["box"]["name"] for event in seen} == {"life"}
    assert any(event["box"]["ready"] for event in seen)


def test_a_create_that_stalls_leaves_nothing(api):
    error = api.refused("POST", "boxes", json={"name": "stalled", "spec": {"imageRef": {"name": "nope"}}})
    assert (error["code"], error["operation"], error["box"]) == ("image_pull_failed", "createBox", None)
    assert "nope" in error["message"]
    assert api.refused("GET", "boxes/stalled")["status"] == 404


def test_a_create_that_times_out_says_why_and_names_its_box(api):
    wanted = {"name": "waiting", "spec": {"nodeSelector": {"no": "where"}}}
    error = api.refused("POST", "boxes", json=wanted, params={"wait": 0.01})
    assert (error["code"], error["box"]) == ("timeout", "waiting")
    eventually(lambda: "no=where" in api.refused("GET", "boxes/waiting", params={"wait": 0.01})["message"])
    api.ok("DELETE", "boxes/waiting")


@pytest.mark.parametrize(
    ("method", "path", "options", "cause"),
    [
        ("POST", "boxes", {"content": "{"}, "Invalid JSON"),
        ("POST", "boxes", {"json": {"privileged": True}}, "privileged"),
        ("POST", "boxes", {"json": {"spec": {"securty": {}}}}, "securty"),
        ("POST", "boxes", {"json": {"memory_mib": 1}}, "at least 128Mi"),
        ("POST", "boxes", {"json": {"cpus": 1, "spec": {"resources": []}}}, "must be an object"),
        ("POST", "boxes", {"json": {"name": "../x"}}, "not a name"),
        ("POST", "boxes", {"json": {"labels": {"a b": ""}}}, "a b"),
        ("POST", "boxes", {"content": b" " * (4 << 20)}, "larger than the limit"),
        ("POST", "boxes", {"content": [b" " * (1 << 20)] * 4}, "larger than the limit"),
        ("PATCH", "boxes/shared", {"json": {"spec": {"image": "x.test/other"}}}, "cannot change"),
        ("GET", "boxes", {"params": {"pageSize": 1001}}, "pageSize"),
        ("GET", "boxes", {"params": {"pageToken": "junk"}}, "continue"),
        ("GET", "boxes", {"params": {"labels": "a in"}}, "unable to parse"),
        ("GET", "events", {"params": {"labels": "a in"}}, "malformed"),
        ("GET", "boxes/shared", {"params": {"wait": "nan"}}, "finite"),
        ("GET", "images/usage", {"params": {"x": 1}}, "no query"),
        ("POST", "boxes/shared/exec", {"json": {"command": "a\0"}}, "null"),
        ("POST", "boxes/shared/exec", {"json": {"command": "true", "timeout_seconds": -1}}, "timeout_seconds"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, box, method, path, options, cause):
    error = api.refused(method, path, **options)
    assert error["code"] == "invalid_argument"
    assert cause in error["message"]
    assert error["suggestion"]


def test_odd_names_stay_names(api, box):
    for name in ("%2E%2E", "shared%2Fstatus", "a%0Ab", "%FF"):
        assert api.refused("GET", f"boxes/{name}")["reason"] == "box_not_found"
    assert api.refused("GET", "nonsense")["code"] == "unsupported"


@pytest.mark.parametrize(("tail", "lines"), [(None, "12345"), (0, ""), (1, "5"), (2, "45"), (5, "12345"), (9, "12345")])
def test_logs(api, box, tail, lines):
    eventually(lambda: api.ok("GET", f"{box}/executions/main")["output_size"] == 10)
    response = api.get(f"{box}/logs", params={} if tail is None else {"tail": tail})
    output = Output().add(response)
    assert output.stdout == "".join(f"{line}\n" for line in lines).encode()
    assert (int(response.headers["Boxwright-Offset"]), output.end["done"]) == (10 - 2 * len(lines), True)


def test_metrics(api, box):
    now = api.ok("GET", f"{box}/metrics")
    assert 0 < now["memory_bytes"] < now["memory_limit_bytes"] <= 512 << 20
    assert now["history"] == []
    assert eventually(lambda: api.ok("GET", f"{box}/metrics", params={"since": 0})["history"])[0]["disk_limit_bytes"]


def test_a_one_shot_run_returns_its_result_and_cleans_up(api):
    main = "import sys, lib.word; print(lib.word.WORD, sys.argv[1], input()); sys.stdout.flush(); open('x', 'w')"
    files = {"main.py": main, "lib/word.py": "WORD = 'one'"}
    run = {"files": files, "entrypoint": "main.py", "args": ["two"], "stdin": "three", "read_only": True}
    result = api.ok("POST", "runs", json=run | {"timeout_seconds": 600})
    assert (result["stdout"], result["exit_code"], result["truncated"]) == ("one two three\n", 1, False)
    assert "Read-only file system" in result["stderr"]
    eventually(lambda: not api.ok("GET", "boxes", params={"labels": "boxwright.dev/run"})["boxes"])


def test_a_one_shot_run_is_bounded(api):
    run = {"files": {"a": "head -c 9000000 /dev/zero; kill -9 $$"}, "entrypoint": "a", "timeout_seconds": 600}
    assert "interpreter" in api.refused("POST", "runs", json=run)["message"]
    assert "within /workspace" in api.refused("POST", "runs", json=run | {"entrypoint": "../a"})["message"]
    result = api.ok("POST", "runs", json=run | {"interpreter": ["sh"]})
    assert (len(result["stdout"]), result["truncated"], result["signal"]) == (8 << 20, True, 9)
