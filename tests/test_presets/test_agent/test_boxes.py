"""The real command lines in real boxes, whose world has only a model and a GitHub. Each turn is slow there."""

import pytest

from boxwright.local.artifacts import ensure_artifacts
from boxwright.local.home import default_cache
from boxwright.sdk import AsyncClient, Client, errors
from tests.support.boxes import guest_memory_holds, vmm_pid
from tests.support.examples import run_example
from tests.support.github import GitHub
from tests.support.model_server import ModelServer
from tests.support.network import RESOLVER, isolated_world
from tests.support.origin import ORIGIN_CA, web_origin
from tests.support.presets import preset_cluster
from tests.support.waiting import eventually
from tests.test_sdk.driving import background_loop, driven

KEY, TOKEN = "model-key-5c1e9a", "github-token-77d0b3"
URLS = {"claude": "https://model.test", "codex": "https://model.test/v1"}


@pytest.fixture(scope="module")
def model():
    return ModelServer(KEY)


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    return GitHub(tmp_path_factory.mktemp("repositories"), TOKEN)


@pytest.fixture(scope="module")
def world(model, github):
    with isolated_world() as made, web_origin(made, github.repositories, [*model.routes, *github.routes]) as origin:
        made.resolver.names |= {"api.test": ["203.0.113.10"], "model.test": ["203.0.113.11"]}
        origin.git_password = TOKEN
        yield made


@pytest.fixture(scope="module")
def cluster(request, world):
    ensure_artifacts(default_cache(), presets=["agent"])  # While there is a way out.
    network = {"resolvers": [RESOLVER], "trustedCas": [ORIGIN_CA], "workers": 1}
    with world.node.inside(), preset_cluster(request, "agent", settings={"network": network}) as started:
        yield started


@pytest.fixture(scope="module")
def box(cluster):
    secrets = [{"env": name, "value": KEY, "hosts": ["model.test"]} for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")]
    secrets.append({"env": "GITHUB_TOKEN", "value": TOKEN, "hosts": ["api.test"]})
    with (
        Client(url=cluster.url, api_key=cluster.api_key) as client,
        client.boxes.create(image_ref="agent", secrets=secrets, wait=3000) as made,
    ):
        yield made


def test_skills_come_from_a_folder_or_a_repository(box, github, skill):
    assert box.agents.skills.install(skill) == "release-notes"
    repository = box.git.clone(url := github.new_repository("skills"), token_env="GITHUB_TOKEN")
    box.files.write(f"{repository.path}/all/lint/SKILL.md", "---\nname: lint\ndescription: Lints.\n---\n")
    repository.commit("Add a skill")
    repository.push()
    assert box.agents.skills.install(url, folder="all/lint", token_env="GITHUB_TOKEN") == "lint"
    assert box.agents.skills.list() == ["lint", "release-notes"]
    box.agents.skills.remove("lint")
    assert box.exec("ls ~/.agents/skills; ls /tmp | grep skill-").stdout == "release-notes\n"


def test_agents_are_cancelled_and_paused_and_a_new_client_carries_on(cluster, world, box, model):
    """Both work at once and share one pause, after which Claude Code takes a minute to miss its connection."""
    agents = [box.agents.start(program, program=program, base_url=url) for program, url in URLS.items()]
    turns = {agent.name: agent.send(f"RUN<setsid sleep 901 & touch {agent.name}.began; sleep 902>") for agent in agents}
    for turn in turns.values():
        assert "sleep 902" in next(event for event in turn if event.kind == "tool_call").input["command"]
    eventually(lambda: all(box.files.exists(f"{name}.began") for name in turns))
    with pytest.raises(errors.AgentBusyError):
        agents[0].send("Another")
    assert [turn.cancel().status for turn in turns.values()] == ["cancelled", "cancelled"]
    assert box.exec(["pgrep", "--full", "sleep 90[12]"]).exit_code == 1

    prompt = "HOLD, then RUN<printenv ANTHROPIC_API_KEY OPENAI_API_KEY | tee {}.keys>"
    turns = {agent.name: agent.send(prompt.format(agent.name)) for agent in agents}
    readers = [iter(turn) for turn in turns.values()]
    assert [next(events).kind for events in readers] == ["prompt", "prompt"]
    eventually(lambda: all(f"{name}.keys" in str(model.held) for name in turns))
    assert [(each.turns, each.busy) for each in (agent.refresh() for agent in agents)] == [(2, True), (2, True)]
    box.pause()  # While they wait for the model, on connections that do not survive.
    for events in readers:
        with pytest.raises(errors.BoxPausedError):
            list(events)

    with background_loop() as loop, driven(AsyncClient(url=cluster.url, api_key=cluster.api_key), loop) as other:
        resumed = other.boxes.connect(box.name)
        for name, turn in turns.items():
            whole = list(resumed.agents.get(name).turn())
            assert [event.index for event in turn] == [event.index for event in whole[1:]]
            placeholders = box.files.read_text(f"{name}.keys").split()
            assert len(placeholders) == 2
            assert all(each in whole[-1].check().text for each in placeholders)
            assert "sleep 902" in [asked.text for asked in model.asked if f"{name}.keys" in asked.text][-1]
    assert {asked.key for asked in model.asked} == {KEY}
    assert set(world.resolver.asked) <= {"api.test", "model.test"}


def test_the_box_is_large_enough_and_has_never_held_a_key(cluster, box):
    assert box.exec("nproc; id -un; npm --version >/dev/null").check().stdout == "2\nuser\n"
    uid = cluster.get("boxes", box.name, "default")["metadata"]["uid"]
    pid = vmm_pid(cluster.state_dir("node-1") / "boxes" / uid)
    assert guest_memory_holds(pid, box.exec("printenv OPENAI_API_KEY").stdout_bytes.strip())
    assert not guest_memory_holds(pid, KEY.encode())
    assert not guest_memory_holds(pid, TOKEN.encode())


def test_the_example_runs(cluster, github):
    variables = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": URLS["claude"], "GITHUB_TOKEN": TOKEN}
    task = "RUN<echo $((6 * 7)) | tee answer>"
    printed = run_example("coding_agent.py", cluster, github.new_repository("app"), task, **variables)
    assert printed.endswith("completed: It said: 42\nhttps://api.test/git/app/pull/1\n")
    assert github.git("app", "show", f"{github.pulls[0]['head']}:answer") == "42"
