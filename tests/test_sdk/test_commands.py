import hashlib
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from boxwright.sdk import errors
from tests.support.waiting import eventually


def numbers(count):
    return "".join(f"{number}\n" for number in range(1, count + 1)).encode()


def test_a_failed_command_returns_its_result(box):
    result = box.exec("echo out; echo oops >&2; exit 3")
    assert (result.exit_code, result.stdout, result.stderr, result.signal) == (3, "out\n", "oops\n", None)
    with pytest.raises(errors.CommandFailedError, match="exited with code 3: oops") as raised:
        result.check()
    assert (raised.value.code, raised.value.result) == ("command_failed", result)


def test_arguments_stay_text(box):
    words = ["a b", "$(id)", "'", '"', "*", "", "é\n🙂", "--help"]
    assert box.exec(["printf", "%s\\0", *words]).check().stdout.split("\0")[:-1] == words


def test_folder_user_and_environment(box):
    result = box.exec('echo "$PWD $(id -un) $A $LANG"', cwd="/tmp", user="user", env={"A": "b c", "LANG": "mine"})
    assert result.stdout == "/tmp user b c mine\n"


@pytest.mark.parametrize(
    ("command", "options", "kind", "code", "named"),
    [
        (["no-such-tool"], {}, errors.CommandNotStartedError, "program_not_found", "no-such-tool"),
        (["true"], {"cwd": "/nowhere"}, errors.CommandNotStartedError, "folder_not_found", "/nowhere"),
        (["true"], {"user": "nobody-at-all"}, errors.InvalidArgumentError, "unknown_user", "nobody-at-all"),
        (["true"], {"timeout": -1}, errors.InvalidArgumentError, "invalid_argument", "timeout"),
        (["cat"], {"stdin": True}, errors.InvalidArgumentError, "invalid_argument", "background"),
        ([], {}, errors.InvalidArgumentError, "invalid_argument", "empty"),
    ],
)
def test_an_error_names_its_cause(box, command, options, kind, code, named):
    with pytest.raises(kind, match=named) as raised:
        box.exec(command, **options)
    assert (raised.value.code, raised.value.operation) == (code, "exec")
    assert raised.value.suggestion


def test_both_streams_are_complete_when_a_command_exits_at_once(box, folder):
    box.exec(f"mkdir -p {folder}; head -c 16M /dev/urandom > {folder}/data").check()
    digest = box.exec(["sha256sum", f"{folder}/data"]).stdout.split()[0]
    result = box.exec(f"cat {folder}/data & cat {folder}/data >&2; wait; exit 7")
    assert hashlib.sha256(result.stdout_bytes).hexdigest() == hashlib.sha256(result.stderr_bytes).hexdigest() == digest
    assert (result.exit_code, result.lost) == (7, 0)


def test_a_slow_reader_slows_the_writer(box):
    execution = box.exec(["head", "-c", "24M", "/dev/zero"], background=True)
    pieces = iter(execution)
    received = len(next(pieces).data)
    eventually(lambda: execution.info().output_size >= 3 << 20)
    assert execution.info().status == "running"
    assert received + sum(len(piece.data) for piece in pieces) == 24 << 20
    assert execution.wait().check().stdout == ""


def test_the_hold_of_a_busy_reader_is_renewed(connect, workspace, network, monkeypatch):
    for kind in ("aio", "sync"):
        monkeypatch.setattr(f"boxwright.sdk.{kind}.reader._RENEW_SECONDS", 0.05)
    box = connect(url=network.url, api_key=workspace.api_key).boxes.ref(workspace.box)
    pieces = iter(box.exec("echo first; sleep 0.1; echo second", background=True))
    text = next(pieces).text
    eventually(lambda: re.search(rb"output\?offset=%d&reader=\w+&follow=false" % len(text), network.sent))
    assert text + "".join(piece.text for piece in pieces) == "first\nsecond\n"


def test_a_command_without_stdin_runs_to_its_end(box):
    result = box.exec("echo first; cat; sleep 0.5; echo second; exit 3")
    assert (result.stdout, result.exit_code) == ("first\nsecond\n", 3)


def test_bytes_are_exact_and_characters_whole(box):
    everything = bytes(range(256))
    assert box.exec(["cat"], stdin=everything).stdout_bytes == everything

    execution = box.exec(["cat"], stdin=True, background=True)
    pieces, texts = iter(execution), []
    for byte in "🙂".encode():
        execution.write(bytes([byte]))
        texts.append(next(pieces).text)
    execution.close_stdin()
    assert texts == ["", "", "", "🙂"]
    assert list(pieces) == []


def test_input_larger_than_every_buffer_does_not_deadlock(box):
    data = os.urandom(10 << 20)
    assert box.exec(["cat"], stdin=data).stdout_bytes == data


def test_input_of_another_type_is_never_dropped(box):
    assert box.exec(["cat"], stdin=bytearray(b"abc")).stdout == "abc"
    with pytest.raises(errors.InvalidArgumentError, match="not list"):
        box.exec(["cat"], stdin=[b"abc"])


def test_an_argument_that_is_too_long_is_a_limit(box):
    with pytest.raises(errors.BoxwrightError, match="too long") as refusal:
        box.exec(["true", "x" * 200_000])
    assert refusal.value.code == "too_large"


def test_a_wait_of_no_time_is_a_poll(box):
    execution = box.exec(["cat"], stdin=True, background=True)
    with pytest.raises(errors.WaitTimeoutError):
        execution.wait(0)
    execution.write("done", close=True)
    box.attach(execution.id).wait()
    assert execution.wait(0).stdout == "done"


def test_a_command_need_not_read_its_input(box):
    assert box.exec(["head", "-c", "2"], stdin=b"x" * (3 << 20)).check().stdout == "xx"


def test_another_handle_writes_after_what_is_there(box):
    first = box.exec(["cat"], stdin=True, background=True)
    first.write("one ")
    box.attach(first.id).write("two ")
    first.write("three", close=True)
    assert first.wait().stdout == "one two three"
    with pytest.raises(errors.StdinClosedError):
        first.write("late")


def test_a_timeout_ends_the_children_too(box):
    result = box.exec("sleep 98761 & sleep 98761 & wait", timeout=0.5)
    assert (result.timed_out, result.signal) == (True, signal.SIGKILL)
    assert box.exec(["pgrep", "-f", "sleep 98761"]).stdout == ""
    with pytest.raises(errors.CommandFailedError, match="timed out"):
        result.check()


def test_signal_and_kill(box):
    execution = box.exec("trap 'echo caught' USR1; echo armed; while :; do sleep 1000 & wait; done", background=True)
    execution.wait_for_output("armed")
    execution.signal(signal.SIGUSR1)
    execution.wait_for_output("caught")
    execution.kill()
    assert (execution.wait().exit_code, execution.info().status) == (137, "killed")


def test_a_wait_that_runs_out_loses_nothing(box):
    execution = box.exec("echo before; read line; echo after", stdin=True, background=True)
    execution.wait_for_output("before")
    with pytest.raises(errors.WaitTimeoutError):
        execution.wait(timeout=0.2)
    execution.write("\n")
    assert execution.wait().stdout == "before\nafter\n"


def test_a_background_command_is_found_by_another_client(connect, workspace, box):
    with connect(url=workspace.url, api_key=workspace.api_key) as starter:
        id = starter.boxes.ref(workspace.box).exec("echo 1; read x; echo 2", stdin=True, background=True).id
    assert id in [each.execution_id for each in box.executions()]
    box.attach(id).write("\n")
    assert box.attach(id).wait().stdout == "1\n2\n"
    assert box.attach(id, offset=2).wait().stdout == "2\n"
    assert id not in [each.execution_id for each in box.executions()]
    assert id in [each.execution_id for each in box.executions(all=True)]
    with pytest.raises(errors.ExecutionNotFoundError):
        box.attach("never-was").wait()


def test_many_readers_each_get_everything(box):
    execution = box.exec("read x; seq 100000", stdin=True, background=True)
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(box.attach(execution.id).wait) for _ in range(4)]
        execution.write("\n")
        assert [result.result().stdout_bytes for result in results] == [numbers(100000)] * 4


def test_output_that_nobody_read_leaves_a_gap(box):
    execution = box.exec(["head", "-c", "10M", "/dev/zero"], background=True)
    execution.detach()
    eventually(lambda: execution.info().status == "completed")
    gap, *rest = box.attach(execution.id)
    assert (gap.stream, gap.lost + sum(len(piece.data) for piece in rest)) == ("gap", 10 << 20)
    assert f"{gap.lost} bytes" in gap.text
    with pytest.raises(errors.CommandFailedError) as raised:
        box.attach(execution.id).wait().check()
    assert raised.value.code == "output_lost"


def test_a_result_holds_no_more_than_its_limit(box):
    result = box.exec(["seq", "1000"], max_output=10)
    assert (result.stdout_bytes, result.lost) == (numbers(5), len(numbers(1000)) - 10)


def test_a_terminal_has_a_size_that_can_change(box):
    shell = box.exec(["sh"], tty=(100, 30), background=True)
    shell.write("stty size\n")
    shell.wait_for_output("30 100")
    shell.resize(120, 40)
    shell.write("stty size; exit 5\n")
    result = shell.wait()
    assert "40 120\r\n" in result.stdout
    assert result.exit_code == 5


def test_waiting_for_a_pattern(box):
    execution = box.exec("printf 'port '; sleep 0.1; echo '8123 (tcp)'; read x", stdin=True, background=True)
    assert execution.wait_for_output(re.compile(r"port (\d+) "))[1] == "8123"
    assert execution.wait_for_output("(tcp)")[0] == "(tcp)"
    with pytest.raises(errors.WaitTimeoutError):
        execution.wait_for_output("never", timeout=0.2)
    execution.close_stdin()
    with pytest.raises(errors.OutputNotSeenError, match="never"):
        execution.wait_for_output("never")


def test_waiting_for_a_port(box):
    with pytest.raises(errors.WaitTimeoutError):
        box.wait_for_port(8111, timeout=0.2)
    listen = "import socket, time; server = socket.create_server(('127.0.0.1', 8111)); time.sleep(1000)"
    server = box.exec(["python", "-S", "-c", listen], background=True)
    box.wait_for_port(8111, timeout=300)
    assert server.info().status == "running"
    server.kill()
    server.wait()
