"""Commands that ask a question, and those that wait for approval."""

import json
import re

import pytest

from boxwright.sdk import Client
from boxwright.sdk.tools import Policy, Toolbox, commands
from tests.test_tools.conftest import fails, succeeds
from tests.test_tools.test_in_a_box import execution_in


def test_a_model_sees_a_prompt_and_answers_it(use, folder):
    use("write_file", path=folder, content="kept")
    text = use("exec", command=f"rm -i {folder}", wait=600)
    assert text.startswith(f"rm: remove regular file '{folder}'? \n[Waiting for input")
    assert "This form would not have asked: rm " in text
    assert use("read_file", path=folder) == "kept"
    answer = json.loads(re.search(r'The text (".*?") would let it go on', text)[1])
    assert use("send_input", execution=execution_in(text), text=answer, wait=600).startswith("[Exit code 0")
    assert "Exit code 1" in use("exec", command=f"test -e {folder}", wait=600)


def test_input_is_data_and_can_be_ended(use):
    execution = execution_in(use("exec", command="cat", wait=600))
    assert use("send_input", execution=execution, text="$(id)\n", wait=600).startswith("$(id)\n[Waiting for input")
    assert use("send_input", execution=execution, end=True, wait=600).startswith("[Exit code 0")


def test_input_that_nobody_reads_does_not_hang_the_call(tools, use, workspace, monkeypatch):
    monkeypatch.setattr(commands, "WAIT_SECONDS", 1)
    about = {"box": workspace.box, "execution": execution_in(use("exec", command="sleep 1000", wait=0))}
    assert "does not read its input" in fails(tools, "send_input", **about, text="x" * (4 << 20), wait=0)
    use("kill_command", **about)


def test_a_password_is_left_to_the_user(use):
    text = use("exec", command="bash -c 'read -s -p Password:'", tty=True, wait=600)
    assert 'It asks "Password:". That is a secret' in text
    use("kill_command", execution=execution_in(text))


def test_a_stuck_command_is_cut_off_on_request(use):
    assert "since it was stuck" in use("exec", command="sleep 1000", stuck_after=0.2, wait=600)


@pytest.fixture
def held(client, workspace):
    with Toolbox(client, Policy(boxes=[workspace.box], approve=True)) as tools:
        yield tools


def test_a_command_runs_only_once_it_is_approved(held, cluster, client, workspace, folder):
    box, names = client.boxes.get(workspace.box), []
    for word in "refused", "granted":
        text = succeeds(held, "exec", box=box.name, command=f"echo {word} | tee -a {folder}", reason="To test.", wait=0)
        names.append(re.search(r"held as the approval (\S+)\. ", text)[1])
    assert not box.files.exists(folder)

    with Client(kubeconfig=cluster.kubeconfig, namespace=workspace.namespace) as person:
        assert person.approvals.get(names[0]).reject("Not today.").info.message == "To test."
        person.approvals.get(names[1]).approve()
    assert "Not today." in fails(held, "wait_for_approval", approval=names[0], wait=600)
    assert succeeds(held, "wait_for_approval", approval=names[1], wait=600) == "granted\n[Exit code 0.]"
    assert box.files.read_text(folder) == "granted\n"
    with Toolbox(client, Policy(approve=True)) as stranger:
        assert "is not yours" in fails(stranger, "wait_for_approval", approval=names[1])


def test_no_other_tool_gets_round_the_approval(held, workspace):
    changing = {name for name, tool in held.tools.items() if not tool.read_only}
    assert changing == {
        *("exec", "run_code", "kill_command", "create_box", "delete_box", "fork_box"),
        *("create_snapshot", "restore_snapshot", "delete_snapshot"),
    }
    assert "needs approval" in fails(held, "create_box", command="id")
    assert "needs approval" in fails(held, "create_box", image="other")
    assert "without approval" in fails(held, "restore_snapshot", box=workspace.box, snapshot="any")
