import re

import httpx
import pytest

from boxwright.api import credentials
from boxwright.api.routes import ROUTES
from boxwright.crds.access import User
from tests.support.waiting import eventually
from tests.test_gateway.rest import FRAMES, Output, Rest, events

TRUE = {"command": "true"}


def whoami(cluster, kubeconfig=None):
    answer = cluster.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo}", kubeconfig=kubeconfig)
    return User.model_validate_json(answer.stdout)


def create(cluster, obj, kubeconfig=None):
    return cluster.kubectl("create", "-f", "-", input=obj.manifest(), kubeconfig=kubeconfig, check=False)


def every_route(client):
    for route in ROUTES:
        parts = dict.fromkeys(re.findall(r"{(\w+)}", route.path), "shared") | {"namespace": client.namespace}
        parts |= {"upload": "0" * 64} if "upload" in parts else {}
        yield route, client.url + route.url(**parts)


@pytest.mark.parametrize("token", ["none", "e2b_" + "0" * 40, "bwt_" + "0" * 64])
def test_nothing_is_open_without_credentials(cluster, api, box, token):
    with Rest(cluster.url, token, api.namespace) as stranger:
        assert {stranger.refused(route.method, url)["status"] for route, url in every_route(stranger)} == {401}


def test_a_cluster_token_is_no_credential_for_the_gateway(cluster, api):
    with Rest(cluster.url, cluster.token(cluster.new_account(api.namespace), api.namespace), api.namespace) as client:
        assert client.refused("GET", "boxes")["code"] == "unauthenticated"


def test_every_route_in_a_namespace_takes_a_right(user, box):
    nobody = user()
    bodies = {"files": {"a.py": ""}, "entrypoint": "a.py", "reference": "a", "registry_host": "a.test", "alias": "a"}
    bodies |= {
        "port": 1,
        "source": "1",
        "message": "?",
        "verdict": "Approved",
        "uid": "a",
        "build": {"dockerfile": "FROM base"},
    }
    queries = {"path": "/", "port": 1, "name": "a"}
    for route, url in every_route(nobody):
        # A tool's refusal is a result for the model, which tests/test_tools checks.
        if "{namespace}" in route.path and not re.search("/(tools|mcp)", route.path):
            query = {name: queries[name] for name in queries if route.query and name in route.query.model_fields}
            body = {name: bodies[name] for name in bodies if route.body and name in route.body.model_fields}
            body |= {"spec": {"directory": {}}} if route.path.endswith("/volumes") else {}
            body |= {"command": "true"} if route.path.endswith("/approvals") and route.body else {}
            body |= {"name": "a"} if "build" in body else {}
            assert nobody.refused(route.method, url, params=query, json=body)["code"] == "permission_denied", route


def test_running_commands_is_a_right_of_its_own(user, box):
    editor, runner = user(("get list create patch delete", "boxes")), user(("create", "boxes/exec"))
    assert editor.ok("GET", box)["name"] == "shared"
    assert "may not create boxes/exec shared" in editor.refused("POST", f"{box}/exec", json=TRUE)["message"]
    assert editor.refused("GET", f"{box}/files/content", params={"path": "/etc/passwd"})["status"] == 403
    assert runner.run(box, "echo hi").stdout == b"hi\n"
    assert runner.refused("GET", box)["status"] == 403


def test_a_named_secret_is_only_for_those_who_may_read_it(user):
    entry = {"env": "KEY", "secretKeyRef": {"name": "boxwright-named-1", "key": "value"}, "hosts": ["a.example.com"]}
    refusal = user(("create", "boxes")).refused("POST", "boxes", json={"spec": {"secrets": [entry]}})
    assert "may not get secrets" in refusal["message"]


def test_a_right_to_one_box_opens_no_other(api, user, box):
    named, other = user(("create", "boxes/exec", "shared")), user(("create", "boxes/exec", "other"))
    by_id = f"boxes/{api.ok('GET', box)['box_id']}"
    assert named.run(box, "true").exit_code == named.run(by_id, "true").exit_code == 0
    assert {other.refused("POST", f"{path}/exec", json=TRUE)["status"] for path in (box, by_id, "boxes/no")} == {403}


def test_a_key_opens_no_other_namespace(cluster, api, box):
    with Rest(cluster.url, cluster.api_key, "default") as local:
        assert local.ok("GET", f"{cluster.url}/v1/me")["scopes"] == ["boxes:read", "boxes:write", "boxes:exec"]
        assert local.refused("POST", f"{api.base_url}{box}/exec", json=TRUE)["status"] == 403
        assert local.refused("POST", f"boxes/{api.ok('GET', box)['box_id']}/exec", json=TRUE)["status"] == 404


def test_the_admission_policy_judges_writes_through_the_gateway(user, box):
    change = {"spec": {"files": [{"path": "/policy", "content": "x"}]}}
    editor, runner = user(("patch", "boxes")), user(("patch", "boxes"), ("create", "boxes/exec", "shared"))
    assert editor.ok("PATCH", box, json={"labels": {"a": "b"}})["labels"] == {"a": "b"}
    assert "needs the verb" in editor.refused("PATCH", box, json=change)["message"]
    assert runner.ok("PATCH", box, json=change, params={"wait": 300})["spec"]["files"][0]["path"] == "/policy"


@pytest.mark.parametrize(
    ("account", "request_"),
    [
        ("system:serviceaccount:boxwright-system:boxwright-gateway", "get secrets"),
        ("system:serviceaccount:boxwright-system:boxwright-gateway", "impersonate users/admin"),
        ("system:serviceaccount:boxwright-system:boxwright-gateway", "impersonate groups/system:masters"),
        ("system:serviceaccount:boxwright-system:boxwright-gateway", "impersonate serviceaccounts"),
        ("boxwright:caller", "get secrets"),
        ("boxwright:caller", "create apikeys"),
    ],
)
def test_the_gateway_has_no_road_to_secrets_or_to_more_rights(cluster, account, request_):
    assert cluster.kubectl("auth", "can-i", *request_.split(), f"--as={account}", check=False).stdout == "no\n"


def test_the_gateway_cannot_have_a_token_made(cluster):
    arguments = "create", "secret", "generic", "boxwright-login-x", "--as=boxwright:caller"
    assert "no Secrets but" in cluster.kubectl(*arguments, check=False).stderr


def test_the_gateway_deletes_only_boxes_own_secrets_and_is_not_shown_them(cluster, namespace):
    def refusal(name, *options):
        arguments = "delete", "secret", name, "-n", namespace, "--wait=false", "--as=boxwright:caller", *options
        return cluster.kubectl(*arguments, check=False).stderr

    for name in "users", "boxwright-box-x":
        cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}, namespace)
    assert "no Secrets but" in refusal("users")
    assert "no Secrets but" in refusal("boxwright-box-x", "--cascade=foreground")
    assert refusal("boxwright-box-x") == ""


def test_a_ticket_stands_for_a_certificate_or_a_token(cluster, api, box):
    account = cluster.new_account(api.namespace)
    for kubeconfig, name in ((None, "admin"), (cluster.kubeconfig_for(account, api.namespace), account)):
        found = cluster.kubectl("get", "--raw", credentials.DISCOVERY_PATH, kubeconfig=kubeconfig).stdout
        assert cluster.url in found
        token, ticket = credentials.new_ticket(whoami(cluster, kubeconfig))
        assert create(cluster, ticket, kubeconfig).returncode == 0
        with Rest(cluster.url, token, api.namespace) as client:
            me = client.ok("GET", f"{cluster.url}/v1/me")
            assert me["sub"].endswith(name)
            assert me["expires_at"]
            assert client.run(box, "true").exit_code == 0


def test_a_ticket_can_name_only_its_creator(cluster, api):
    kubeconfig = cluster.kubeconfig_for(cluster.new_account(api.namespace, []), api.namespace)
    me = whoami(cluster, kubeconfig)
    for lie in ({"username": "admin"}, {"groups": [*me.groups, "system:masters"]}, {"extra": {}}, {"uid": "1"}):
        assert "its own creator" in create(cluster, credentials.new_ticket(me.replace(**lie))[1], kubeconfig).stderr


def test_only_who_may_act_as_an_account_can_make_its_key(cluster, api):
    keys = {"apiGroups": ["boxwright.dev"], "resources": ["apikeys"], "verbs": ["create"]}
    tokens = {"apiGroups": [""], "resources": ["serviceaccounts/token"], "resourceNames": ["a"], "verbs": ["create"]}
    kubeconfig = cluster.kubeconfig_for(cluster.new_account(api.namespace, [keys, tokens]), api.namespace)
    assert "takes the right" in create(cluster, credentials.new_api_key("b", api.namespace, "b")[1], kubeconfig).stderr
    token, key = credentials.new_api_key("a", api.namespace, "a")
    assert create(cluster, key, kubeconfig).returncode == 0
    assert token[12:] not in str(cluster.get("apikeys", "a", api.namespace))
    moved = '{"spec": {"serviceAccountName": "b"}}'
    edit = cluster.kubectl("patch", "-n", api.namespace, "apikey/a", "--type=merge", "-p", moved, check=False)
    assert "cannot change" in edit.stderr


def test_a_copied_hash_does_not_move_a_key_to_another_account(cluster, api):
    token, key = credentials.new_api_key("copy", api.namespace, "victim")
    copy = key.replace(spec=key.spec.replace(service_account_name=cluster.new_account(api.namespace)))
    assert create(cluster, copy).returncode == 0
    with Rest(cluster.url, token, api.namespace) as victim:
        assert victim.refused("GET", "boxes")["status"] == 401


def test_revoking_ends_open_streams(cluster, api, user, box):
    by_key, by_role, by_account = (user(("watch", "boxes"), ("create", "boxes/exec")) for _ in range(3))
    talk = {"command": "echo hi; exec sleep 600", "shell": True, "execution_id": "revoked"}
    endless = {"path": "/endless"}
    api.run(box, "truncate -s 2G /endless")
    with (
        by_key.stream("POST", f"{box}/exec", json=talk, headers={"Accept": FRAMES}) as command,
        by_role.stream("GET", "events") as watch,
        by_account.stream("GET", f"{box}/files/content", params=endless) as download,
    ):
        doomed = f"apikey/{by_key.account}", f"rolebinding/{by_role.account}", f"sa/{by_account.account}"
        cluster.kubectl("delete", "-n", api.namespace, *doomed)
        command.read()
        assert Output().add(command).error["code"] == "unauthenticated"
        assert list(events(watch))[-1]["error"]["code"] == "permission_denied"
        eventually(lambda: by_account.get("boxes").status_code == 401)
        with pytest.raises(httpx.TransportError):
            sum(map(len, download.iter_raw()))
    assert by_key.refused("POST", f"{box}/exec", json=TRUE)["status"] == 401
    api.ok("DELETE", f"{box}/executions/revoked")


def test_a_repeated_create_neither_reads_edits_nor_deletes(api, user):
    creator = user(("create", "boxes"))
    body = {"name": "repeated", "spec": {"imageRef": {"name": "absent"}}}
    options = {"json": body, "headers": {"Idempotency-Key": "k"}}
    creator.ok("POST", "boxes", params={"wait": 0}, **options)
    assert creator.refused("POST", "boxes", **options)["box"] == "repeated"
    api.ok("PATCH", "boxes/repeated", json={"spec": {"env": [{"name": "A", "value": "private"}]}})
    assert "may not get" in creator.refused("POST", "boxes", params={"wait": 0}, **options)["message"]
    api.ok("DELETE", "boxes/repeated")
