import json
import os
import signal
import subprocess

import pytest

from tests.support.waiting import eventually
from tests.test_cli.conftest import BOXWRIGHT


def is_running(box, word):
    return any(word in " ".join(each.argv) for each in box.executions())


def test_raw_streams_and_the_exit_code(cli):
    data = os.urandom(3 << 20)
    result = cli("exec", "shared", "-i", "--", "sh", "-c", "cat; printf oops >&2; exit 3", input=data, code=3)
    assert (result.stdout, result.stderr) == (data, b"oops")


def test_options_end_at_the_programs_first_word(cli):
    script = 'echo "$A $PWD $(id -un)" "$@"'
    options = ["-e", "A=b=c", "shared", "-w/tmp", "-iu", "user"]
    assert cli.text("exec", *options, "sh", "-c", script, "sh", "-i", "--", "--help") == "b=c /tmp user -i -- --help\n"


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        (["shared", "no-such-tool"], 127, "no-such-tool"),
        (["shared", "/etc/passwd"], 126, "/etc/passwd"),
        (["no-such-box", "true"], 125, "no-such-box"),
        (["--timeout", "300ms", "shared", "sleep", "1000"], 124, "timed out"),
        (["--timeout", "soon", "shared", "true"], 2, "not a duration"),
    ],
)
def test_failures_have_the_usual_codes(cli, arguments, code, named):
    assert named in cli.complaint("exec", *arguments, code=code)


def test_a_result_as_json(cli):
    result = json.loads(cli.text("exec", "-o", "json", "shared", "sh", "-c", "echo é; exit 2", code=2))
    assert (result["stdout"], result["exit_code"]) == ("é\n", 2)


def test_an_interrupt_goes_to_the_command(cli):
    with cli.start("exec", "shared", "sh", "-c", "trap 'echo bye; exit 9' INT; echo up; sleep 1000") as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"bye\n", 9)


def test_the_command_ends_with_the_program(cli, box):
    with cli.start("exec", "shared", "sh", "-c", "echo up; sleep 7771") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 143
    eventually(lambda: not is_running(box, "7771"))


def test_a_closed_pipe_ends_the_command_quietly(cli, box):
    with cli.start("exec", "shared", "yes", "7772") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    eventually(lambda: not is_running(box, "7772"))


def test_detach_list_kill_and_attach(cli, box):
    id = cli.text("exec", "-d", "shared", "sh", "-c", "echo early; sleep 1000 #\x1b]0;owned\x07[bold]\u202e\n").strip()
    box.attach(id).wait_for_output("early")
    (row,) = (line for line in cli.text("ps", "shared").splitlines() if line.startswith(id))
    assert row.endswith(r"#\x1b]0;owned\x07[bold]\u202e\n'")
    cli("kill", "shared", id, "--signal", "term")
    assert cli.text("attach", "shared", id, code=143) == "early\n"


def test_missing_output_is_reported_and_fails(cli, box):
    execution = box.exec(["head", "-c", "6M", "/dev/zero"], background=True)
    execution.detach()
    eventually(lambda: execution.info().status == "completed")
    assert "bytes of output are missing" in cli.complaint("attach", "shared", execution.id, code=125)


def test_closed_streams_are_empty_ones(cli, workspace):
    script = f"{BOXWRIGHT} exec -i {workspace.box} sh -c 'seq 9; wc -c >&2' <&- >&-"
    result = subprocess.run(script, shell=True, env=cli.environment, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"0\n")
