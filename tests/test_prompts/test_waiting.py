"""Commands that wait for input or are stuck, through the SDK, REST and the CLI."""

import asyncio
import json

import pytest

from boxwright.sdk import AsyncClient, errors
from tests.support.examples import run_example
from tests.support.waiting import eventually
from tests.test_gateway.rest import FRAMES, Output, Rest

ASK = "printf 'Do you want to continue? [Y/n] '; read answer; echo got $answer"


def test_an_agent_answers_one_prompt_after_another(box):
    first = box.agent_exec(f"{ASK}; read silently; cat; exit 3", retries=2)
    assert (first.status, first.exit_code, first.attempts) == ("waiting", None, 1)
    assert (first.prompt.text, first.prompt.kind, first.prompt.suggested_answer) == (
        first.stdout.strip(),
        "yes_no",
        "y",
    )

    second = box.answer(first, "$(id)")
    assert (second.status, second.stdout, second.prompt.kind) == ("waiting", "got $(id)\n", "text")
    third = box.answer(second.execution_id, "", offset=second.offset)
    assert (third.status, third.stdout, third.prompt.text) == ("waiting", "", "")
    last = box.answer(third, None)
    assert (last.status, last.exit_code, last.prompt) == ("completed", 3, None)
    assert box.answer(last, "too late") == last


def test_no_output_is_lost_around_a_prompt(workspace):
    async def converse():
        async with AsyncClient(url=workspace.url, api_key=workspace.api_key) as client:
            box = client.boxes.ref(workspace.box)
            first = await box.agent_exec("head -c 3000000 /dev/zero; read a; head -c 5000000 /dev/zero")
            return first, await box.answer(first, "y")

    results = [(each.status, len(each.stdout), each.lost) for each in asyncio.run(converse())]
    assert results == [("waiting", 3000000, 0), ("completed", 5000000, 0)]


def test_what_only_looks_like_a_prompt_is_stuck(box):
    result = box.agent_exec("printf 'Continue? [Y/n] '; sleep 600", stuck_after=0.5)
    assert (result.status, result.prompt, result.stdout) == ("stuck", None, "Continue? [Y/n] ")
    with pytest.raises(errors.CommandFailedError, match="was stuck"):
        box.exec(["sleep", "600"], stuck_after=0.2).check()


def test_retries_are_asked_for_and_end_at_a_success(box, folder):
    flaky = f"mkdir -p {folder}; echo >> {folder}/tries; test $(wc -l < {folder}/tries) = 4"
    results = [box.agent_exec(flaky, retry_delay=0, **asked) for asked in ({}, {"retries": 1}, {"retries": 5})]
    assert [(each.exit_code, each.attempts) for each in results] == [(1, 1), (1, 2), (0, 1)]


def test_a_terminal_tells_what_its_shell_and_its_commands_ask(box):
    shell = box.exec(["bash", "--norc"], env={"PS1": "ready> "}, tty=True, background=True)
    assert shell.wait_for_prompt(None).text == "ready>"
    shell.write("read -sp 'Say it: ' word </dev/tty; sleep 600\n")
    assert shell.wait_for_prompt(None).model_dump() == {"text": "Say it:", "kind": "password", "suggested_answer": None}
    shell.write("secret\n")
    with pytest.raises(errors.WaitTimeoutError):
        shell.wait_for_prompt(0.5)
    assert shell.info().prompt is None
    shell.kill()
    assert shell.wait_for_prompt(None) is None


def test_a_result_that_timed_out_names_its_prompt(box, cli, workspace):
    with pytest.raises(errors.CommandFailedError, match=r"timed out waiting for input at 'Do you want to continue"):
        box.exec(ASK, tty=True, timeout=2).check()
    printed = cli.text("exec", "-t", "--timeout=2s", "-o", "json", workspace.box, "sh", "-c", ASK, code=124)
    assert json.loads(printed)["prompt"]["suggested_answer"] == "y"


def test_a_prompt_outlasts_a_pause(own_box):
    asked = own_box.agent_exec(["bash", "-c", "read -t 600 -e -p 'Name: '"], tty=True)
    own_box.pause()
    own_box.resume()
    assert own_box.attach(asked.execution_id).wait_for_prompt(None) == asked.prompt
    assert own_box.answer(asked, "Ada").exit_code == 0


def test_rest_ends_a_window_or_a_wait_at_a_prompt(workspace):
    with Rest(workspace.url, workspace.api_key, workspace.namespace) as api:
        path, body = f"boxes/{workspace.box}", {"command": ASK, "shell": True, "stdin": True, "until_prompt": True}
        end = Output().add(api.post(f"{path}/exec", json=body, headers={"Accept": FRAMES})).end
        prompt = {"text": "Do you want to continue? [Y/n]", "kind": "yes_no", "suggested_answer": "y"}
        assert (end["done"], end["execution"]["status"], end["execution"]["prompt"]) == (False, "running", prompt)
        execution = f"{path}/executions/{end['execution']['execution_id']}"
        for query in ({}, {"wait": 600, "until_prompt": True}):
            assert api.ok("GET", execution, params=query)["prompt"] == prompt
        api.ok("DELETE", execution)


def test_the_command_line_shows_a_prompt_and_answers_it(cli, box, workspace):
    execution = box.exec(ASK, stdin=True, background=True)
    eventually(lambda: execution.info().prompt)
    (row,) = [line for line in cli.text("ps", workspace.box).splitlines() if execution.id in line]
    assert (row.split()[1], row.count("continue? [Y/n]")) == ("waiting", 2)
    cli("answer", workspace.box, execution.id, "n")
    assert execution.wait().stdout.endswith("got n\n")


def test_the_example(cluster):
    assert run_example("prompts.py", cluster).splitlines() == [
        "next time: rm -f /tmp/draft.txt && echo removed",
        "asked \"rm: remove regular file '/tmp/draft.txt'?\", answering 'y'",
        "completed removed",
        "stuck after 2 attempts",
    ]
