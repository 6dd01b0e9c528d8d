"""Real boxes, on a cluster that lives in a small internet with no route out."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from e2b import Secret

from boxwright.sdk import Client, errors
from tests.support.boxes import BoxHandle, condition, guest_memory_holds, sh
from tests.support.e2b import PATIENT, e2b_variables_for, pointed_at
from tests.support.examples import run_example
from tests.support.github import GitHub
from tests.support.network import NODE_ADDRESS, RESOLVER, isolated_world
from tests.support.origin import ORIGIN_CA, web_origin
from tests.support.other_process import other_process
from tests.support.waiting import eventually
from tests.support.whole_cluster import whole_cluster

CURL = "curl --silent --show-error --max-time 120"


@pytest.fixture(scope="module")
def world():
    with isolated_world() as made:
        made.resolver.names |= {
            "api.test": ["203.0.113.10", "2001:db8:2::10"],
            "other.test": ["203.0.113.11"],
            "inside.test": ["10.0.0.5"],
        }
        yield made


@pytest.fixture(scope="module")
def github(tmp_path_factory):
    return GitHub(tmp_path_factory.mktemp("repositories"), "github-token")


@pytest.fixture(scope="module")
def origin(world, github):
    with web_origin(world, github.repositories, github.routes) as running:
        yield running


@pytest.fixture(scope="module")
def island(world, origin):
    network = {"resolvers": [RESOLVER], "trustedCas": [ORIGIN_CA], "workers": 1}
    with world.node.inside(), whole_cluster(settings={"network": network}) as cluster:
        yield cluster


@pytest.fixture
def create(island):
    return lambda **spec: BoxHandle(island, "default", **spec)


@pytest.fixture(scope="module")
def client(island):
    with Client(url=island.url, api_key=island.api_key) as opened:
        yield opened


@pytest.fixture(scope="module")
def keeper(client):
    """A box that was given its secret inline."""
    with client.boxes.create(secrets=inline("inline-1"), wait=3000) as box:
        yield box


def inline(value):
    return [{"env": "TOKEN", "value": value, "hosts": ["api.test"]}]


def put_secret(cluster, name, value, hosts="api.test"):
    metadata = {"name": name, "annotations": {"boxwright.dev/hosts": hosts}}
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": value}}, "default")
    return [{"env": "TOKEN", "secretKeyRef": {"name": name, "key": "k"}, "hosts": ["api.test"]}]


def reachable(box, *targets):
    script = f"for t in {' '.join(targets)}; do {CURL} -g http://$t/note >/dev/null 2>&1 && echo $t; done; true"
    return box.output(script).split()


def test_each_mode_applies_to_a_running_box_and_refusals_show(island, world, create):
    box = create()
    everything = ("api.test", "other.test", "[2001:db8:2::10]", "inside.test", "10.0.0.5", "169.254.77.1", NODE_ADDRESS)
    assert reachable(box, *everything) == ["api.test", "other.test", "[2001:db8:2::10]"]

    box.edit(network={"egress": {"mode": "AllowList", "allow": ["api.test:80"]}})
    box.wait()
    world.resolver.asked.clear()
    assert reachable(box, "api.test", "other.test", "203.0.113.11") == ["api.test"]
    assert "other.test" not in world.resolver.asked
    eventually(lambda: "other.test" in [each["target"] for each in box.wait().get("egress", {}).get("recent", [])])
    eventually(lambda: "EgressRefused" in island.kubectl("get", "events").stdout)

    box.edit(network={"egress": {"mode": "None"}})
    assert reachable(box, "api.test", "203.0.113.10") == []


def test_a_secret_is_swapped_in_for_its_hosts_and_never_enters_the_guest(island, origin, create):
    box = create()
    box.wait()
    box.edit(secrets=put_secret(island, "api", "first-3f9a1c"))

    def sent_to(host):
        box.output(f'{CURL} -H "Authorization: Bearer $TOKEN" https://{host}/note')
        return origin.seen[-1].headers["Authorization"].removeprefix("Bearer ")

    assert (sent_to("api.test"), sent_to("other.test")) == ("first-3f9a1c", box.output("echo $TOKEN"))
    request = "Request('https://api.test/note', headers={'K': '$TOKEN'})"
    box.output(f'python3 -c "from urllib.request import *; urlopen({request})"')
    assert origin.seen[-1].headers["K"] == "first-3f9a1c"
    assert not guest_memory_holds(box.vmm_pid(), b"first-3f9a1c")
    assert guest_memory_holds(box.vmm_pid(), box.output("echo $TOKEN").encode())
    record = (island.state_dir("node-1") / "boxes" / box.uid / "record.json").read_text()
    assert "first-3f9a1c" not in record + str(box.get()) + island.log("node-1")

    put_secret(island, "api", "second")
    eventually(lambda: sent_to("api.test") == "second")
    put_secret(island, "api", "second", hosts="other.test")
    assert "api.test" in condition(box.wait(reason="SecretNotAllowed"))["message"]


def test_a_stricter_policy_does_not_wait_for_the_operator_and_its_refusals_show(island, origin, keeper):
    keeper.exec(f"while {CURL} other.test/note; do sleep 1; done; {CURL} -d cut api.test/note", background=True)
    os.kill(island.pid("operator"), signal.SIGSTOP)
    try:
        for allowed in ["api.test", "other.test"], ["api.test"]:  # The first leaves the node waiting for the broker.
            keeper.update(network={"egress": {"mode": "AllowList", "allow": allowed}}, wait=0)
        eventually(lambda: b"cut" in [seen.body for seen in origin.seen], 55)  # The broker is given up after 60 s.
    finally:
        os.kill(island.pid("operator"), signal.SIGCONT)
    assert eventually(lambda: keeper.metrics().egress.recent)[-1].target == "other.test"
    command = [Path(sys.executable).with_name("boxwright"), "refusals", keeper.name]
    env = os.environ | {"BOXWRIGHT_URL": island.url, "BOXWRIGHT_API_KEY": island.api_key}
    assert subprocess.check_output(command, env=env, text=True).split()[4:7] == ["other.test", "dns", "NotAllowed"]


def test_an_inline_value_is_kept_in_a_secret_that_serves_only_its_box(island, origin, client, keeper):
    def sent():
        keeper.exec(f'{CURL} -H "K: $TOKEN" https://api.test/note').check()
        return origin.seen[-1].headers["K"]

    def own_secrets():
        return island.kubectl("get", "secrets", "-n", "default", "-o", "name").stdout.count("/boxwright-box-")

    assert sent() == "inline-1"
    keeper.update(secrets=inline("inline-2"))
    assert (sent(), own_secrets()) == ("inline-2", 1)
    with pytest.raises(errors.BoxFailedError, match="belongs to another box"):
        client.boxes.create(secrets=keeper.info.spec.secrets)
    with pytest.raises(errors.InvalidArgumentError, match="cannot go into an HTTP header") as refusal:
        keeper.update(secrets=inline("inline-3\nX: y"))
    with pytest.raises(errors.InvalidArgumentError, match="no scheme"):
        keeper.update(secrets=[inline("inline-4")[0] | {"hosts": ["https://api.test"]}])
    rules = [{"apiGroups": ["boxwright.dev"], "resources": ["boxes", "boxes/exec"], "verbs": ["*"]}]
    key = island.new_api_key("default", island.new_account("default", rules))
    with Client(url=island.url, api_key=key) as limited, pytest.raises(errors.PermissionDeniedError, match="secrets"):
        limited.boxes.create(secrets=inline("inline-5"))
    shown = island.kubectl("get", "boxes,events", "-n", "default", "-o", "yaml").stdout + str(refusal.value)
    assert "inline-" not in shown + "".join(map(island.log, ("gateway", "operator", "node-1")))
    assert own_secrets() == 1
    keeper.delete()
    eventually(lambda: own_secrets() == 0)


def test_a_fork_keeps_its_parents_inline_secret_and_no_saved_state_holds_it(island, origin, client):
    parent = client.boxes.create(secrets=inline("inline-9c41e7"))

    def sent_by(box):
        origin.seen.clear()
        box.exec(f'{CURL} -H "K: $TOKEN" https://api.test/note').check()
        return origin.seen[-1].headers["K"]

    def is_saved_in(folder, text):
        return subprocess.run(["grep", "-rqF", "--exclude=image", "-e", text, folder]).returncode == 0

    assert sent_by(parent) == "inline-9c41e7"
    placeholder = parent.exec("echo $TOKEN").stdout.strip()
    snapshot, (fork,) = parent.snapshot(), parent.fork()
    name = parent.info.spec.secrets[0].secret_key_ref.name
    parent.delete()
    eventually(lambda: not island.api.get(f"/api/v1/namespaces/default/secrets/{name}"))
    fork.pause()
    fork.resume()

    assert sent_by(fork) == "inline-9c41e7"
    folder = island.state_dir("node-1") / "snapshots" / snapshot.uid
    assert (is_saved_in(folder, placeholder), is_saved_in(folder, "inline-9c41e7")) == (True, False)
    assert "secrets" not in snapshot.details.inherited
    fork.delete()


def test_pip_and_git_work_with_a_placeholder(island, origin, create):
    origin.git_password = "git-token"
    repository = origin.repositories / "app.git"
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", repository], check=True)
    box = create(user="user", workingDir="/home/user", secrets=put_secret(island, "git", "git-token"))
    box.output("pip install --quiet --no-compile --index-url https://other.test/simple tiny")
    assert box.output("python3 -c 'import tiny; print(tiny.ANSWER)'") == "42"
    commit = "git -c user.name=test -c user.email=test@example.com commit --quiet --allow-empty -m pushed"
    box.output(f"git clone https://git:$TOKEN@api.test/git/app.git && cd app && {commit} && git push origin HEAD:main")
    assert b"pushed" in subprocess.run(["git", "-C", repository, "log"], capture_output=True, check=True).stdout


def test_a_connection_outlives_the_agent(island, world, origin, create):
    script = f"{CURL} --max-time 900 --no-buffer https://api.test/drip | {{ read a; {CURL} -d $a api.test/note; cat; }}"
    box = create(secrets=put_secret(island, "drip", "value"), execs=[sh("drip", script)])
    eventually(lambda: any(seen.body == b"first" for seen in origin.seen))
    island.kill("node-1")
    island.start("node-1")
    box.edit(files=[{"path": "/adopted", "content": ""}])
    box.wait()
    world.servers.loop.call_soon_threadsafe(origin.go_on.set)
    assert box.result("drip")["stdout"] == "firstsecond\n"


def test_boxlites_secrets_keep_their_own_placeholders(island, origin):
    program = f"""
import asyncio, boxlite
from tests.support.boxlite import output_of, runtime_at

async def run(script):
    secrets = [boxlite.Secret("api", "value-1", ["api.test"]), boxlite.Secret("own", "value-2", ["api.test"], "$(own)")]
    runtime = runtime_at({island.url!r}, {island.api_key!r})
    box = await runtime.create(boxlite.BoxOptions(image="base", secrets=secrets))
    await output_of(box, script)
    await runtime.remove(box.id, force=True)
"""
    script = f'{CURL} -H "authorization: <BOXLITE_SECRET:api> $BOXLITE_SECRET_OWN" https://api.test/note'
    with other_process(program) as client:
        client(f"asyncio.run(run({script!r}))")
    assert origin.seen[-1].headers["Authorization"] == "value-1 value-2"


def test_e2bs_network_options_and_secrets_apply_and_can_be_updated(island, origin):
    headers = {"Authorization": f"Bearer {Secret.fill('api')}", "X-Fixed": "5"}
    network = {"deny_out": ["203.0.113.11"], "rules": {"api.test": [{"transform": {"headers": headers}}]}}
    program = f"""
from e2b import Sandbox, Secret

Secret.create("api", "value-1")
sandbox = Sandbox.create(network={network!r}, **{PATIENT!r})
"""

    def run(script):
        return client(f"sandbox.commands.run({script!r}, timeout=0).stdout")

    def reached():
        return run(
            f"for t in api.test other.test; do {CURL} -4 http://$t/note >/dev/null && echo $t; done; true"
        ).split()

    def sent():
        assert run(f"{CURL} -H 'authorization: mine' https://api.test/note") == "noted"  # 5 long, and not masked.
        return [origin.seen[-1].headers.get(name) for name in headers]

    with pointed_at(e2b_variables_for(island)), other_process(program) as client:
        assert (reached(), sent()) == (["api.test"], ["Bearer value-1", "5"])
        assert "value-1" not in run("env")
        client("Secret.update('api', 'value-2') and None")
        eventually(lambda: sent() == ["Bearer value-2", "5"])
        for change, hosts in (
            ({"deny_out": ["0.0.0.0/0"], "allow_out": ["other.test"]}, ["other.test"]),
            ({"deny_out": ["203.0.113.0/24"], "allow_out": ["api.test"]}, ["api.test"]),
            ({"allow_internet_access": False}, []),
        ):
            client(f"sandbox.update_network({change!r})")
            assert reached() == hosts
        client("sandbox.kill()")


def test_the_pull_request_example_runs(island, origin, github):
    origin.git_password, url = github.token, github.new_repository("example")
    printed = run_example("git_pull_request.py", island, url, GITHUB_TOKEN=github.token)
    assert printed == f"https://api.test/git/example/pull/{len(github.pulls)}\n"
    assert github.git("example", "show", f"{github.pulls[-1]['head']}:NOTES.md") == "Written in a box."


def test_the_git_helpers_log_in_with_a_placeholder_and_pass_on_refusals(client, origin, github):
    origin.git_password, url = github.token, github.new_repository("helpers")
    with client.boxes.create(secrets=inline(github.token), wait=3000) as box:
        with pytest.raises(errors.GitError, match="token_env"):
            box.git.clone(url)
        repository = box.git.clone(url, token_env="TOKEN", depth=1)
        repository.switch(branch := "fix/$(id)&'é", create=True)
        with pytest.raises(errors.GitHubError, match=r"422: Validation Failed.*head"):
            repository.open_pull_request("Not pushed")
        box.files.write(f"{repository.path}/new", "text")
        repository.commit("Add a file")
        box.exec("git push origin HEAD", cwd=repository.path).check()

        fields = {"title": '@/etc/passwd "$(id)"', "body": "a\n\\n $TOKEN 🙂", "draft": True}
        assert repository.open_pull_request(**fields).number == len(github.pulls)
        assert github.pulls[-1] == fields | {"head": branch, "base": "trunk"}
        with pytest.raises(errors.GitHubError, match="already exists"):
            repository.open_pull_request("Again", base="trunk")
        with pytest.raises(errors.GitHubError, match="401: Bad credentials"):  # Another host gets the placeholder.
            repository.open_pull_request("Elsewhere", api_url="https://other.test/api/v3")
        assert github.token not in box.exec("env; cat .git/config", cwd=repository.path).check().stdout
