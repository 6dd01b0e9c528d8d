"""Broken connections and a restarted gateway."""

import pytest

from boxwright.sdk import errors
from tests.test_sdk.test_commands import numbers


@pytest.fixture
def client(connect, workspace, network):
    return connect(url=network.url, api_key=workspace.api_key)


def test_one_connection_serves_many_calls(box, network, folder):
    for _ in range(5):
        box.exec(["true"]).check()
        box.files.write(f"{folder}/f", "x")
        box.files.read(f"{folder}/f")
    assert network.connections == 1


def test_output_resumes_after_every_break(box, network):
    network.cut_after = 100_003
    result = box.exec("seq 200000; exit 4")
    assert (result.stdout_bytes, result.exit_code) == (numbers(200000), 4)
    assert network.cuts >= 10


def test_a_command_whose_answer_is_lost_runs_once(box, network, folder):
    network.lose_answer_to = b"/exec "
    assert box.exec(f"mkdir -p {folder}; echo ran >> {folder}/log; cat {folder}/log").stdout == "ran\n"
    assert (box.files.read(f"{folder}/log"), network.cuts) == (b"ran\n", 1)
    assert network.sent.count(b'"resent_after"') == 1


def test_input_whose_answer_is_lost_arrives_once(box, network):
    execution = box.exec(["cat"], stdin=True, background=True)
    network.lose_answer_to = b"/stdin?offset"
    execution.write("once")
    execution.close_stdin()
    assert (execution.wait().stdout, network.cuts, network.sent.count(b"/stdin?")) == ("once", 1, 3)


def test_a_create_whose_answer_is_lost_makes_one_box(client, network):
    client.namespace()
    network.lose_answer_to = b"/boxes?wait"
    with client.boxes.create(labels={"made": "once"}, state="Stopped", wait=0):
        assert (len(client.boxes.list({"made": "once"})), network.cuts) == (1, 1)


def test_what_is_not_safe_to_repeat_is_not_repeated(box, network, folder):
    box.files.write(f"{folder}/a", "x")
    network.lose_answer_to = b"/files/move"
    with pytest.raises(errors.ConnectionLostError, match="may have taken effect"):
        box.files.move(f"{folder}/a", f"{folder}/b")
    assert network.sent.count(b"/files/move") == 1


def test_a_download_that_keeps_breaking_leaves_the_old_file(connect, workspace, network, folder, tmp_path):
    files = connect(url=network.url, api_key=workspace.api_key, retry_seconds=0.3).boxes.ref(workspace.box).files
    files.write(f"{folder}/f", bytes(1 << 20))
    (tmp_path / "f").write_text("old")
    network.cut_after = 300_000
    with pytest.raises(errors.ConnectionLostError):
        files.download(f"{folder}/f", tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "old")]


def test_streams_outlive_the_gateway(cluster, connect, workspace, folder):
    box = connect(url=workspace.url, api_key=workspace.api_key, retry_seconds=600).boxes.ref(workspace.box)
    box.files.mkdir(folder)
    execution = box.exec("seq 1200000; read x; echo $x", stdin=True, background=True)
    with box.files.watch(folder) as events:
        pieces = iter(execution)
        received = [next(pieces).data]
        cluster.kill("gateway")
        cluster.start("gateway")
        execution.write("end\n")
        received += [piece.data for piece in pieces]
        assert next(events).kind == "overflow"
    assert b"".join(received) == numbers(1200000) + b"end\n"
