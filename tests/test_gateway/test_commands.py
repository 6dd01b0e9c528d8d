import hashlib

import pytest

from tests.support.waiting import eventually
from tests.test_gateway.rest import FRAMES, Output


def test_a_foreground_command_is_one_request(api, box):
    script = 'printf "%s|" "$1" "$A" "$PWD" "$(id -u)"; echo oops >&2; exit 3'
    output = api.run(box, script, args=["a b; $(x)"], env={"A": "é"}, working_dir="/tmp", user="65534")
    assert (output.stdout.decode(), output.stderr) == ("a b; $(x)|é|/tmp|65534|", b"oops\n")
    assert (output.exit_code, output.windows) == (3, 1)


def test_large_output_is_exact(api, box):
    output = api.run(box, "head -c 6000000 /dev/urandom | tee /tmp/out; sha256sum < /tmp/out >&2")
    assert hashlib.sha256(output.stdout).hexdigest().encode() == output.stderr[:64]
    assert (output.gaps, output.exit_code) == ([], 0)
    assert output.windows > 1


def test_output_that_nobody_read_is_a_gap(api, box):
    execution = api.start(box, "head -c 6000000 /dev/zero")
    assert api.ok("GET", f"{box}/executions/{execution}", params={"wait": 600})["status"] == "completed"
    output = api.read(box, execution)
    assert output.gaps
    assert sum(output.gaps) + len(output.stdout) == 6_000_000


def test_a_command_survives_its_gateway_and_starts_only_once(cluster, api, box):
    script = "echo start >> /tmp/starts; echo before; read line; cat /tmp/starts"
    body = {"command": script, "shell": True, "stdin": True, "execution_id": "once", "reader": "test"}
    with api.stream("POST", f"{box}/exec", json=body, headers={"Accept": FRAMES}) as response:
        assert next(response.iter_raw()) == b"\1\0\0\0\7before\n"
        cluster.kill("gateway")
    cluster.start("gateway")
    assert api.ok("POST", f"{box}/exec", json=body)["status"] == "running"
    api.ok("POST", f"{box}/executions/once/stdin", content=b"\n")
    assert Output().add(api.get(f"{box}/executions/once/output", params={"offset": 7})).stdout == b"start\n"


def test_stdin_is_idempotent_by_offset(api, box):
    execution = api.start(box, "cat", stdin=True)
    stdin = f"{box}/executions/{execution}/stdin"
    assert api.ok("POST", stdin, content=b"abc", params={"offset": 0}) == {"offset": 3}
    for _ in range(2):
        assert api.ok("POST", stdin, content=b"XY", params={"writer": "other", "offset": 0}) == {"offset": 2}
    assert "has 3 bytes" in api.refused("POST", stdin, params={"offset": 4, "close": True})["message"]
    assert api.ok("POST", stdin, content=b"bcd", params={"offset": 1, "close": True}) == {"offset": 4}
    assert api.read(box, execution).stdout == b"abcXYd"
    assert api.refused("POST", stdin, content=b"e")["reason"] == "stdin_closed"


def test_a_repeated_end_of_input_ends_one_reader_of_a_terminal(api, box):
    execution = api.start(box, "cat >/dev/null; read line; echo got $line", tty=True)
    stdin = f"{box}/executions/{execution}/stdin"
    for _ in range(2):
        api.ok("POST", stdin, content=b"no line end", params={"offset": 0, "close": True})
    api.ok("POST", stdin, content=b"more\n")
    assert b"got more" in api.read(box, execution).stdout


def test_a_repeat_is_refused_if_the_box_is_younger_than_the_first_attempt(api, box):
    body = {"command": "true", "execution_id": "resent"}
    assert "may have run" in api.refused("POST", f"{box}/exec", json=body | {"resent_after": 10**6})["message"]
    first = api.ok("POST", f"{box}/exec", json=body | {"resent_after": 0})
    assert api.ok("POST", f"{box}/exec", json=body | {"resent_after": 10**6})["started_at"] == first["started_at"]


def test_an_offset_is_not_taken_into_a_later_process(api, box):
    assert "replaced" in api.refused("GET", f"{box}/logs", params={"offset": 2, "heard_ago": 10**6})["message"]
    assert api.get(f"{box}/logs", params={"heard_ago": 0}).status_code == 200


def test_a_terminal_can_be_resized(api, box):
    execution = api.start(box, "read line; stty size", tty=True)
    api.ok("POST", f"{box}/executions/{execution}/resize", json={"cols": 100, "rows": 7})
    api.ok("POST", f"{box}/executions/{execution}/stdin", content=b"\n")
    assert api.read(box, execution).stdout.split() == [b"7", b"100"]


def test_signals_kills_and_timeouts(api, box):
    ended, killed = (f"{box}/executions/{api.start(box, 'exec sleep 600')}" for _ in range(2))
    live = {f"{box}/executions/{each['execution_id']}" for each in api.ok("GET", f"{box}/executions")["executions"]}
    assert live >= {ended, killed, f"{box}/executions/main"}
    assert api.ok("GET", ended, params={"wait": 0.05})["status"] == "running"
    api.ok("POST", f"{ended}/signal", json={"signal": 15})
    api.ok("DELETE", killed)
    assert [api.ok("GET", path, params={"wait": 600})["exit_code"] for path in (ended, killed)] == [143, 137]
    assert api.run(box, "sleep 600", timeout_seconds=0.1).end["execution"]["status"] == "timed_out"
    assert "killed" not in api.get(f"{box}/executions").text
    assert "killed" in api.get(f"{box}/executions", params={"all": True}).text


def test_a_detached_reader_holds_nothing_up(api, box):
    execution = f"{box}/executions/{api.start(box, 'head -c 9000000 /dev/zero', reader='r')}"
    assert eventually(lambda: api.ok("GET", execution)["output_size"] > 4_000_000)
    assert api.ok("GET", execution)["status"] == "running"
    api.ok("DELETE", f"{execution}/readers/r")
    assert api.ok("GET", execution, params={"wait": 600})["exit_code"] == 0


def test_waiting_for_a_port(api, box):
    assert api.refused("GET", f"{box}/ports/wait", params={"port": 81, "timeout_seconds": 0.1})["code"] == "timeout"
    server = "import socket, time; s = socket.create_server(('127.0.0.1', 81)); time.sleep(600)"
    execution = api.start(box, 'exec python3 -c "$1"', args=[server])
    api.ok("GET", f"{box}/ports/wait", params={"port": 81, "timeout_seconds": 600})
    api.ok("DELETE", f"{box}/executions/{execution}")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"command": "nonesuch"}, "program_not_found"),
        ({"command": "true", "working_dir": "/nonesuch"}, "folder_not_found"),
        ({"command": "true", "user": "nonesuch"}, "unknown_user"),
    ],
)
def test_what_is_missing_is_named(api, box, fields, reason):
    error = api.refused("POST", f"{box}/exec", json=fields, headers={"Accept": FRAMES})
    assert (error["reason"], error["operation"]) == (reason, "exec")
    assert "nonesuch" in error["message"]
    assert api.refused("GET", f"{box}/executions/nonesuch/output")["reason"] == "execution_not_found"
