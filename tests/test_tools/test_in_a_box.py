import base64
import re

from tests.support.waiting import eventually
from tests.test_tools.conftest import data, fails
from tests.test_tools.pictures import png

NOTE = r"\n\[(\d+) bytes are left out\. .* offset=(\d+)\.\]\n"


def execution_in(text):
    return re.search(r"the execution (\w+)", text)[1]


def paged(use, tool, offset, **arguments):
    whole = ""
    while True:
        text, _, more = use(tool, offset=offset, **arguments).partition(f"\n[For more, call {tool} with offset=")
        whole += text
        if not more:
            return whole
        offset = int(more.removesuffix(".]"))


def test_a_command_that_fails_gives_its_output_and_exit_code(use):
    text = use("exec", command='pwd; echo "$A" >&2; exit 3', cwd="/usr", env={"A": "$(id)"}, wait=600)
    assert re.fullmatch(r"/usr\n\$\(id\)\n\[Exit code 3, after [\d.]+ s\.\]", text)
    assert "Killed at its timeout" in use("exec", command="sleep 1000", timeout=0.1, wait=600)


def test_long_output_keeps_both_ends_and_the_rest_can_be_read(use):
    text = use("exec", command="seq -f '%g€' 7000", wait=600)
    head, _, offset, tail = re.split(NOTE, text)
    assert tail.rpartition("\n")[0].endswith("6999€\n7000€")
    rest = paged(use, "read_output", int(offset), execution=execution_in(text))
    assert head + rest == "".join(f"{number}€\n" for number in range(1, 7001))


def test_output_that_the_box_has_dropped_is_said_to_be_gone(use):
    text = use("exec", command="yes | head -c 6000000; echo last", wait=600)
    assert "y\nlast\n[Exit code 0" in text
    assert use("read_output", execution=execution_in(text)).startswith("[The box no longer has the output before")


def test_a_slow_command_runs_on_and_can_be_awaited_or_killed(use, folder):
    text = use("exec", command=f"echo early; until test -e {folder}; do sleep 0.1; done; echo late", wait=0)
    assert "Still running" in text
    execution = execution_in(text)
    eventually(lambda: use("read_output", execution=execution) == "early\n")
    use("write_file", path=folder, content="")
    assert use("wait_for_command", execution=execution, offset=6, wait=600).startswith("late\n[Exit code 0")

    execution = execution_in(use("exec", command="sleep 1000", wait=0))
    use("kill_command", execution=execution)
    assert "Ended by signal 9" in use("wait_for_command", execution=execution, wait=600)


def test_paths_and_content_stay_text(use, folder):
    path, content = f"{folder}/-rf $(touch x); 'a\" %2F?&#", "`id` $HOME \\n 😀\r\n"
    use("write_file", path=path, content=content)
    assert use("read_file", path=path) == content
    assert use("list_files", path=folder) == f"{path} {len(content.encode())}"


def test_a_long_file_keeps_both_ends_and_the_rest_can_be_read(use, folder):
    content = "".join(f"{number}😀\n" for number in range(6000))
    use("write_file", path=folder, content=content)
    head, left_out, offset, tail = re.split(NOTE, use("read_file", path=folder))
    assert len((head + tail).encode()) + int(left_out) == len(content.encode())
    assert content.endswith(tail)
    assert head + paged(use, "read_file", int(offset), path=folder) == content


def test_a_picture_comes_as_one_and_other_binary_files_do_not(tools, use, workspace, folder):
    use("write_file", path=folder, content=base64.encodebytes(png(40, 30)).decode(), encoding="base64")
    assert [each.data for each in tools.call("read_file", {"box": workspace.box, "path": folder}).content] == [
        png(40, 30)
    ]
    assert "is not text" in fails(tools, "read_file", box=workspace.box, path="/bin/sh")


def test_a_path_is_never_one_of_this_machine(tools, workspace, tmp_path):
    (tmp_path / "private").write_text("private")
    assert "(file_not_found)" in fails(tools, "read_file", box=workspace.box, path=str(tmp_path / "private"))


def test_what_the_box_refuses_is_a_result_with_a_suggestion(tools, workspace):
    for tool, arguments, told in [
        ("exec", {"command": "ls", "cwd": "/nowhere"}, "Make the working folder first"),
        ("exec", {"command": "a\0b"}, "(invalid_argument)"),
        ("exec", {"command": "ls", "box": "../../me"}, "(box_not_found)"),
        ("kill_command", {"execution": "unknown"}, "(execution_not_found)"),
        ("run_code", {"code": "1"}, "create_box with the preset `code`"),
    ]:
        assert told in fails(tools, tool, **{"box": workspace.box} | arguments)


def test_an_exposed_port_is_private(tools, client, workspace):
    answer = data(tools, "expose_port", box=workspace.box, port=8123)
    box = client.boxes.get(workspace.box)
    (tunnel,) = (each for each in box.tunnels() if each.port == 8123)
    box.withdraw(tunnel.name)
    assert (tunnel.visibility, answer["listening"], bool(answer["expires_at"])) == ("Private", False, True)
