"""Held commands, through the SDK, REST, the CLI and kubectl."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from boxwright.sdk import Client, errors
from tests.support.examples import EXAMPLES, run_example
from tests.support.waiting import eventually
from tests.test_cli.conftest import Cli
from tests.test_gateway.conftest import second_gateway
from tests.test_gateway.rest import Rest


@pytest.fixture(scope="module")
def people(cluster, workspace):
    """Users with the shipped roles. `judge` may approve, but has no right to any box."""

    def rules(role):
        return cluster.api.get(f"/apis/rbac.authorization.k8s.io/v1/clusterroles/boxwright-{role}")["rules"]

    def person(rules):
        account = cluster.new_account(workspace.namespace, rules)
        key, config = cluster.new_api_key(workspace.namespace, account), cluster.kubeconfig_for(account, namespace)
        return SimpleNamespace(
            name=f"system:serviceaccount:{namespace}:{account}",
            sdk=stack.enter_context(Client(url=cluster.url, api_key=key)),
            cli=Cli(workspace.environment | {"BOXWRIGHT_API_KEY": key}),
            kubectl=lambda *words, **options: cluster.kubectl("-n", namespace, *words, kubeconfig=config, **options),
        )

    namespace = workspace.namespace
    with ExitStack() as stack:
        roles = {"agent": rules("request"), "editor": rules("edit"), "approver": rules("approve")}
        roles["judge"] = [rule for rule in rules("approve") if rule["resources"] == ["approvals"]]
        yield SimpleNamespace(**{name: person(each) for name, each in roles.items()})


@pytest.fixture
def hold(people, workspace, folder):
    """Holds a command that leaves a line in `folder` each time that it runs."""

    def request(box=workspace.box, then="", **options):
        script = f"mkdir -p {folder}; echo ran >> {folder}/runs; {then}"
        return people.agent.sdk.boxes.ref(box).request_approval(script, message="May I?", **options)

    return request


@pytest.fixture
def runs(box, folder):
    return lambda where=box: where.exec(["cat", f"{folder}/runs"]).stdout.count("ran")


def approve(people, held):
    return people.approver.sdk.approvals.get(held.name).approve()


def test_it_runs_once_approved_and_as_it_was_shown(cluster, people, hold, runs, workspace):
    options = {"env": {"A": "$(id) é"}, "user": "0:7", "cwd": "/etc", "context": {"why": "because"}}
    held = hold(then='echo "$A" $(id -g) $PWD; echo oops >&2; exit 3', **options)
    eventually(lambda: held.refresh().detail)
    with pytest.raises(errors.WaitTimeoutError, match="still pending"):
        held.wait(0.3)
    assert runs() == 0

    (shown,) = [each for each in people.approver.sdk.approvals.list(pending=True) if each.name == held.name]
    assert (shown.info.requested_by, shown.info.context) == (people.agent.name, {"why": "because"})
    shown.approve("fine").approve("fine")
    info = held.wait()
    assert (info.phase, info.decision.by, runs()) == ("Completed", people.approver.name, 1)
    assert (info.result.exit_code, info.result.stdout, info.result.stderr) == (3, "$(id) é 7 /etc\n", "oops\n")
    assert people.editor.sdk.boxes.ref(workspace.box).attach(info.execution_id).wait().stderr == "oops\n"
    (line,) = [each for each in cluster.audit("gateway", workspace.namespace) if each.get("approval") == held.name]
    assert (line["user"], line["requested_by"]) == (people.approver.name, people.agent.name)


def test_approving_is_a_right_of_its_own(people, hold, runs, workspace):
    held = hold()
    with pytest.raises(errors.PermissionDeniedError):
        people.agent.sdk.boxes.ref(workspace.box).exec("true")
    for who, lacks in ((people.agent, "approve"), (people.editor, "approve"), (people.judge, "boxes/exec")):
        with pytest.raises(errors.PermissionDeniedError, match=lacks):
            who.sdk.approvals.get(held.name).approve()

    people.judge.sdk.approvals.get(held.name).reject("not today")
    assert (held.wait().phase, held.info.decision.reason) == ("Rejected", "not today")
    with pytest.raises(errors.InvalidStateError, match="rejected"):
        approve(people, held)
    assert runs() == 0


def test_it_expires(people, hold, runs):
    held = hold(expires_after=1)
    assert held.wait().phase == "Expired"
    with pytest.raises(errors.InvalidStateError, match="expired"):
        approve(people, held)
    assert runs() == 0


def test_a_decision_never_lands_on_a_later_request_of_that_name(people, hold):
    first = hold(name="reused")
    shown = people.approver.sdk.approvals.get("reused")
    people.editor.sdk.approvals.get("reused").delete()
    second = hold(name="reused", then="echo something else")
    with pytest.raises(errors.InvalidStateError, match="not the one that was read"):
        shown.approve()
    with pytest.raises(errors.NotFoundError):
        first.wait()
    assert second.refresh().decision is None


def test_failures_name_their_cause(people, workspace):
    box = people.agent.sdk.boxes.ref(workspace.box)
    for held, cause in (({"command": ["nowhere"]}, "not in PATH"), ({"code": "1"}, "boxwright-interpreter")):
        info = approve(people, box.request_approval(**held, message="?")).wait()
        assert (info.phase, cause in info.detail) == ("Failed", True)
    assert approve(people, box.request_approval("sleep 600", message="?", timeout=0.2)).wait().result.timed_out
    for wrong in ({}, {"command": "true", "code": "1"}, {"code": "1", "user": "0"}, {"command": "a", "cwd": "b"}):
        with pytest.raises(errors.InvalidArgumentError):
            box.request_approval(**wrong, message="?")


def test_it_waits_for_a_paused_box_and_is_not_repeated_after_a_restart(people, hold, runs, own_box):
    own_box.pause()
    held = approve(people, hold(own_box.name, then="sync; sleep 600"))
    eventually(lambda: "waits for the box" in held.refresh().detail)
    own_box.resume()
    eventually(lambda: runs(own_box))
    own_box.restart()
    ending = held.wait()
    assert ending.phase == "Failed" or ending.result.exit_code == 143
    assert runs(own_box) == 1


def test_deleting_withdraws_it_even_while_a_finalizer_keeps_it(cluster, people, hold, runs, own_box, workspace):
    def set_finalizers(*names):
        change = json.dumps({"metadata": {"finalizers": names}})
        cluster.kubectl("-n", workspace.namespace, "patch", "approval", held.name, "--type=merge", "-p", change)

    own_box.pause()
    held = approve(people, hold(own_box.name))
    set_finalizers("example.com/keep")
    people.editor.sdk.approvals.get(held.name).delete()
    own_box.resume()
    ending = held.wait()
    set_finalizers()
    assert (ending.phase, "deleted" in ending.detail, runs(own_box)) == ("Failed", True, 0)


def test_a_run_that_a_crashed_gateway_claimed_is_never_started(cluster, people, hold, runs, own_box, workspace):
    own_box.pause()
    held = approve(people, hold(own_box.name))
    claim = json.dumps({"status": {"phase": "Running", "executionId": "a", "startedAt": "2020-01-01T00:00:00Z"}})
    cluster.kubectl(
        "-n", workspace.namespace, "patch", "approval", held.name, "--subresource=status", "--type=merge", "-p", claim
    )
    own_box.resume()
    assert (held.wait().phase, "no record" in held.info.detail, runs(own_box)) == ("Failed", True, 0)


def test_two_gateways_run_each_once_and_finish_for_each_other(
    cluster, people, hold, runs, box, folder, workspace, tmp_path
):
    socket_dir = yaml.safe_load((cluster.home.private("run") / "gateway.yaml").read_text())["node"]["socketDir"]
    with (
        Rest(workspace.url, workspace.api_key, workspace.namespace) as api,
        second_gateway(cluster, api, tmp_path, socket_dir=socket_dir),
    ):
        held = [approve(people, hold(then=f"until test -e {folder}/go; do sleep 0.5; done")) for _ in range(4)]
        eventually(lambda: runs() >= len(held))
    cluster.kill("gateway")
    cluster.start("gateway")
    box.files.write(f"{folder}/go", "")
    assert ([each.wait().phase for each in held], runs()) == (["Completed"] * 4, 4)


def test_kubectl(cluster, people, workspace):
    manifest = yaml.safe_load((EXAMPLES / "approval.yaml").read_text())
    manifest["spec"]["boxRef"]["name"] = workspace.box

    def create(**spec):
        changed = manifest | {"spec": manifest["spec"] | spec}
        return people.agent.kubectl("create", "-f-", "-o=jsonpath={.metadata.uid}", input=changed, check=False)

    def patch(who, **spec):
        arguments = "patch", "approval", "clear-cache", "--type=merge", "-p", json.dumps({"spec": spec})
        return who.kubectl(*arguments, check=False).stderr

    assert "without a decision" in create(decision={"verdict": "Approved", "uid": "", "by": people.agent.name}).stderr
    assert "your own name" in create(requestedBy="someone").stderr
    decision = {"verdict": "Approved", "uid": create().stdout, "by": people.approver.name}
    for change in ({"command": ["true"]}, {"env": {"A": "b"}}, {"message": "Other"}, {"user": "0"}):
        assert "cannot change" in patch(people.approver, decision=decision, **change)
    assert '"approve"' in patch(people.editor, decision=decision | {"by": people.editor.name})
    assert "boxes/exec" in patch(people.judge, decision=decision | {"by": people.judge.name})
    assert "your own name" in patch(people.approver, decision=decision | {"by": "someone"})
    assert "metadata.uid" in patch(people.approver, decision=decision | {"uid": "another"})
    assert patch(people.approver, decision=decision) == ""
    assert "cannot change" in patch(people.approver, decision=None)

    people.agent.kubectl("wait", "approval/clear-cache", "--for=condition=Ready", "--timeout=5m")
    assert cluster.get("approvals", "clear-cache", workspace.namespace)["status"]["result"]["exitCode"] == 0


def test_the_command_line_shows_all_that_would_run(people, workspace):
    asking = "approval", "request", "-m", "Safe\nCommand: true", "--note", "why=so", workspace.box
    name = people.agent.cli.text(*asking, "sh", "-c", "echo hi; exit 4 # \x1b[2K\u202e").strip()
    assert name in people.approver.cli.text("approval", "ls")
    shown = people.approver.cli.text("approval", "approve", name, input=b"n\n", code=1).splitlines()
    assert {"Message:   Command: true", "Context:   why: so"} <= set(shown)
    assert r"Command:   sh -c 'echo hi; exit 4 # \x1b[2K\u202e'" in shown
    assert "does not have that uid" in people.approver.cli.complaint("approval", "approve", name, "--uid=other")
    assert people.agent.sdk.approvals.get(name).info.decision is None
    people.approver.cli("approval", "approve", name, input=b"y\n")
    assert people.agent.cli.text("approval", "wait", name, code=4) == "hi\n"


def test_the_example(cluster):
    lines = run_example("approval.py", cluster).splitlines()
    assert (lines[0], lines[2]) == ("Pending old.bin", "Completed 0 removed '/srv/cache/old.bin'")
