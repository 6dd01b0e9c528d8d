"""`boxwright-agent` with the real command lines, outside a VM, where they are quick. Their network is one loopback."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from aiohttp import web

from boxwright.local.presets import RECIPES
from boxwright.sdk import errors
from boxwright.sdk.agent_events import AgentEvent, AgentInfo, Answers, Named, RunningTurn, TurnBegun
from tests.support.clients import node_packages
from tests.support.model_server import THOUGHT, ModelServer
from tests.support.network import BackgroundLoop, Namespace
from tests.support.waiting import eventually

RECIPE = RECIPES / "agent"
KEY = "model-key"
URLS = {"claude": "http://127.0.0.1:8080", "codex": "http://127.0.0.1:8080/v1"}


class Home:
    """A fresh home, in which `boxwright-agent` runs with no more of an environment than the preset's."""

    def __init__(self, network, path):
        modules = node_packages(RECIPE)[1] / "node_modules"
        programs = [*modules.glob("@anthropic-ai/claude-code-*"), *modules.glob("@openai/codex-*/vendor/*/bin")]
        (path / ".codex").mkdir(parents=True)
        shutil.copy(RECIPE / "codex.toml", path / ".codex/config.toml")
        variables = next(line for line in (RECIPE / "Dockerfile").read_text().splitlines() if line.startswith("ENV "))
        self.env = dict(each.split("=") for each in variables.split()[1:]) | {
            "HOME": str(path),
            "TMPDIR": str(path.parent),
            "PATH": ":".join([*map(str, programs), "/usr/bin", "/bin"]),
            "PYTHONPATH": str(RECIPE),
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_API_KEY": KEY,
        }
        self.path, self.processes, self._network = path, [], network

    def begin(self, operation, **arguments):
        command = [sys.executable, "-B", "-m", "boxwright_agent", operation]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with self._network.inside():
            process = subprocess.Popen(command, env=self.env, cwd=self.path, start_new_session=True, **pipes)
        self.processes.append(process)
        with process.stdin:
            process.stdin.write(json.dumps(arguments).encode())
        return process

    def ask(self, operation, model, /, **arguments):
        with self.begin(operation, **arguments) as process:
            return list(Answers(operation).feed(process.stdout.read(), model))

    def start(self, program, **settings):
        return self.ask("start", AgentInfo, name="main", program=program, base_url=URLS[program], **settings)

    def turn(self, prompt):
        (begun,) = self.ask("send", TurnBegun, name="main", prompt=prompt)
        return self.events(begun.turn)

    def events(self, turn, start=0):
        return self.ask("events", AgentEvent, name="main", turn=turn, start=start)


@pytest.fixture(params=URLS)
def program(request):
    return request.param


@pytest.fixture(scope="module")
def network():
    with Namespace() as made:
        yield made


@pytest.fixture
def model(network):
    server, app = ModelServer(KEY), web.Application(client_max_size=1 << 26)
    app.add_routes(server.routes)
    with BackgroundLoop(network) as loop:
        loop.call((runner := web.AppRunner(app, shutdown_timeout=0.1)).setup())
        loop.call(web.SockSite(runner, network.listen("127.0.0.1", 8080)).start())
        yield server
        loop.call(runner.cleanup())


@pytest.fixture
def home(network, model, tmp_path):
    yield (made := Home(network, tmp_path / "home"))
    for process in made.processes:
        with process, suppress(ProcessLookupError):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def test_a_turn_uses_a_tool_and_the_next_remembers_it(home, model, program):
    instructions = "--help \"'\\ \n\x7f🙂 = Be brief."
    home.start(program, model="own-model", instructions=instructions)
    events = home.turn("--version RUN<echo $((6 * 7)) | tee made; exit 3>")
    prompt, thought, call, result, _, message, end = (event for event in events if event.kind != "notice")
    assert [event.index for event in events] == list(range(len(events)))
    assert (prompt.kind, call.kind, call.tool, message.kind) == ("prompt", "tool_call", "shell", "message")
    assert (thought.kind, thought.text) == ("thinking", THOUGHT)
    assert "tee made" in call.input["command"]
    assert (result.call_id, result.failed, result.text.split()[-1]) == (call.call_id, True, "42")
    assert (end.status, end.text, end.input_tokens, end.output_tokens) == ("completed", message.text, 22, 14)
    assert (home.path / "made").read_text() == "42\n"
    assert home.events(1, start=result.index) == events[result.index :]

    end = home.turn("/clear")[-1]
    assert (end.text, end.input_tokens, end.output_tokens) == ("Noted.", 11, 7)
    assert model.asked[-1].body["model"] == "own-model"
    for text in "tee made", "/clear", json.dumps(instructions, ensure_ascii=False)[1:-1]:
        assert text in model.asked[-1].text


def test_codex_reports_an_edit_as_a_tool(home):
    home.start("codex")
    events = home.turn("RUN<apply_patch <<'END'\n*** Begin Patch\n*** Add File: made\n+text\n*** End Patch\nEND\n>")
    call, result = (event for event in events if event.call_id)
    assert (call.tool, call.input["changes"][0]["path"]) == ("file_change", str(home.path / "made"))
    assert (result.kind, result.failed) == ("tool_result", False)


def test_a_conversation_is_kept_wherever_the_program_has_its_home_and_its_loss_is_told(home, model, program):
    elsewhere = (home.path / ".codex").rename(home.path / "elsewhere")
    home.env |= {"CLAUDE_CONFIG_DIR": str(elsewhere), "CODEX_HOME": str(elsewhere)}
    home.start(program)
    home.turn("!touch first-turn")
    home.turn("Go on")
    assert "!touch first-turn" in model.asked[-1].text
    assert not (home.path / "first-turn").exists()
    shutil.rmtree(elsewhere / ("projects" if program == "claude" else "sessions"))
    events = home.turn("And now?")
    assert ("begins anew" in events[1].text, events[-1].status, events[-1].input_tokens) == (True, "completed", 11)


def test_claude_begins_anew_if_it_was_killed_before_it_saved_a_message(home):
    home.start("claude")
    home.turn("Hello")
    (transcript,) = home.path.glob(".claude/projects/*/*.jsonl")
    transcript.write_text(transcript.read_text().partition('"type":"user"')[0])
    events = home.turn("Go on")
    assert ("begins anew" in events[1].text, events[-1].status) == (True, "completed")


def test_a_turn_that_the_model_refuses_fails_with_the_cause(home, program):
    home.start(program)
    with pytest.raises(errors.TurnFailedError, match="the model refuses"):
        home.turn("REFUSE")[-1].check()
    assert home.turn("Go on")[-1].check().text == "Noted."


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, "cancelled"), (signal.SIGKILL, "failed")])
def test_an_agent_takes_one_turn_at_a_time_and_goes_on_after_one_is_cut_short(home, model, program, ending, status):
    home.start(program)
    running = home.begin("send", name="main", prompt="HOLD this", execution="its-id")
    eventually(lambda: model.held)
    with pytest.raises(errors.AgentBusyError):
        home.turn("Another")
    if status == "cancelled":
        assert home.ask("cancel", RunningTurn, name="main", turn=1) == [RunningTurn(execution="its-id")]
    os.killpg(running.pid, ending)
    assert home.events(1)[-1].status == status
    assert home.ask("cancel", RunningTurn, name="main", turn=1) == []
    assert home.turn("Go on")[-1].check().text == "Noted."
    assert status == "failed" or "HOLD this" in model.asked[-1].text


def test_a_skill_is_offered_to_the_model_until_it_is_removed(home, model, program, skill):
    for _ in range(2):
        assert home.ask("install_skill", Named, path=str(skill)) == [Named(name="release-notes")]
    home.start(program)
    home.turn("Hello")
    assert "release-notes" in model.asked[-1].text
    home.ask("remove_skill", Named, name="release-notes")
    assert home.ask("list_skills", Named) == []
    assert not list(home.path.glob(".*/skills/release-notes"))


def test_a_long_text_keeps_its_head_and_tail_and_reaches_the_model_whole(home, model):
    home.start("claude")
    shown = home.turn(prompt := f"head {'word ' * 60_000}tail")[0].text
    assert (shown[:4], shown[-4:], "were left out" in shown) == ("head", "tail", True)
    assert prompt in model.asked[-1].text


def test_what_cannot_work_is_refused_at_once(home, skill):
    def refusal(operation, **arguments):
        with pytest.raises(errors.BoxwrightError) as caught:
            home.ask(operation, Named, **arguments)
        return caught.value.code

    assert refusal("start", name="main") == "invalid_argument"  # It has both keys.
    del home.env["OPENAI_API_KEY"]
    assert refusal("start", name="main", program="codex") == "no_model_key"
    assert refusal("start", name="../main") == refusal("start", name="a", model="\0") == "invalid_argument"
    assert refusal("start", name="main", cwd="missing") == "file_not_found"
    assert refusal("get", name="main") == "agent_not_found"
    assert home.ask("start", AgentInfo, name="main")[0].program == "claude"
    assert refusal("start", name="main") == "already_exists"
    assert refusal("send", name="main", prompt=" ") == refusal("send", name="main") == "invalid_argument"
    assert refusal("events", name="main", turn=1) == refusal("remove_skill", name="..") == "not_found"
    for manifest in "No front matter", "---\nname: ../out\ndescription: x\n---\n":
        (skill / "SKILL.md").write_text(manifest)
        assert refusal("install_skill", path=str(skill)) == "invalid_argument"
    home.env["PATH"] = "/nowhere"
    assert refusal("start", name="other") == "unsupported"


@pytest.mark.parametrize(
    "output",
    [b"x" * (9 << 20), b"[]\n", b'{"error": {"code": "box_not_found", "message": "", "suggestion": ""}}\n'],
    ids=["endless", "malformed", "pretending"],
)
def test_a_box_that_breaks_the_protocol_is_called_faulty(output):
    with pytest.raises(errors.GuestFaultError):
        list(Answers("events").feed(output, AgentEvent))
