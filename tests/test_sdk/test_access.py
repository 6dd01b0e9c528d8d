"""Finding the gateway and logging in."""

import base64
import json
import socket
import sys

import pytest
import yaml

from boxwright.sdk import Client, errors
from tests.support.waiting import eventually

PLUGIN = """
import json, os, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps({**asked, "status": json.loads(os.environ["STATUS"])}))
"""


def write_kubeconfig(cluster, path, user, namespace):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = user
    config["contexts"][0]["context"]["namespace"] = namespace
    path.write_text(yaml.safe_dump(config))
    return path


def plugin(status):
    command = {
        "command": sys.executable,
        "args": ["-c", PLUGIN],
        "env": [{"name": "STATUS", "value": json.dumps(status)}],
    }
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never", **command}}


@pytest.fixture(scope="module")
def account(cluster, workspace):
    return cluster.new_account(workspace.namespace)


@pytest.mark.parametrize("kind", ["token", "token file", "certificate", "token plugin", "certificate plugin"])
def test_a_kubeconfig_is_enough(cluster, workspace, account, connect, tmp_path, monkeypatch, kind):
    token = cluster.token(account, workspace.namespace)
    (tmp_path / "token").write_text(f"{token}\n")
    certificate = yaml.safe_load(cluster.kubeconfig.read_text())["users"][0]["user"]
    pem = {name: base64.b64decode(certificate[f"client-{name}-data"]).decode() for name in ("certificate", "key")}
    user = {
        "token": {"token": token},
        "token file": {"tokenFile": "token"},
        "certificate": certificate,
        "token plugin": plugin({"token": token}),
        "certificate plugin": plugin({"clientCertificateData": pem["certificate"], "clientKeyData": pem["key"]}),
    }[kind]
    monkeypatch.setenv("KUBECONFIG", str(write_kubeconfig(cluster, tmp_path / "config", user, workspace.namespace)))
    client = connect()
    assert client.boxes.ref(workspace.box).exec(["echo", "in"]).stdout == "in\n"
    assert client.me().sub.endswith(account if "token" in kind else "admin")


def test_the_cluster_credential_never_reaches_the_gateway(cluster, workspace, account, network, tmp_path):
    token = cluster.token(account, workspace.namespace)
    path = write_kubeconfig(cluster, tmp_path / "config", {"token": token}, workspace.namespace)
    with Client(kubeconfig=path, url=network.url) as client:
        client.me()
    assert b"Bearer bwt_" in network.sent
    assert token.encode() not in network.sent


def test_kubeconfigs_are_merged_and_a_context_can_be_chosen(cluster, tmp_path, monkeypatch):
    context = yaml.safe_load(cluster.kubeconfig.read_text())["contexts"][0]
    other = {"name": "other", "context": {**context["context"], "namespace": "elsewhere"}}
    (first := tmp_path / "first").write_text(yaml.safe_dump({"contexts": [other], "current-context": "other"}))
    monkeypatch.setenv("KUBECONFIG", f"{first}:{tmp_path}/missing:{cluster.kubeconfig}")
    with Client() as current, Client(context=context["name"]) as chosen:
        assert (current.namespace(), chosen.namespace()) == ("elsewhere", "default")


def test_a_ticket_that_is_refused_is_replaced(cluster, monkeypatch):
    monkeypatch.setattr("boxwright.sdk.sync.session._NEW_TICKET_SECONDS", 0)

    def tickets():
        return cluster.kubectl("get", "tickets", "-n", "boxwright-system", "-o", "name").stdout

    with Client(kubeconfig=cluster.kubeconfig) as client:
        client.me()
        cluster.kubectl("delete", "tickets", "--all", "-n", "boxwright-system", "--wait=false")
        eventually(lambda: client.me() and tickets())


@pytest.mark.parametrize(
    ("user", "kind", "complaint"),
    [
        ({"token": "wrong"}, errors.AuthenticationError, "API server"),
        ({"tokenFile": "missing"}, errors.ConfigurationError, "missing"),
        ({"auth-provider": {"name": "oidc"}}, errors.ConfigurationError, "auth-provider"),
        ({"exec": {"apiVersion": "v", "command": "false"}}, errors.ConfigurationError, "exited with code 1"),
        ({"exec": {"apiVersion": "v", "command": "nil", "installHint": "Get it"}}, errors.ConfigurationError, "Get it"),
    ],
)
def test_a_bad_kubeconfig_is_explained(cluster, tmp_path, user, kind, complaint):
    with pytest.raises(kind, match=complaint):
        Client(kubeconfig=write_kubeconfig(cluster, tmp_path / "config", user, "default")).me()


def test_a_server_that_the_ca_did_not_sign_is_refused(cluster, connect, tmp_path):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    del config["clusters"][0]["cluster"]["certificate-authority-data"]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    with pytest.raises(errors.ConfigurationError, match="CERTIFICATE_VERIFY_FAILED"):
        connect(kubeconfig=tmp_path / "config").me()


def test_with_nothing_set_the_error_says_what_to_set(connect):
    with pytest.raises(errors.ConfigurationError, match="BOXWRIGHT_URL"):
        connect().me()
    with pytest.raises(errors.ConfigurationError, match="BOXWRIGHT_URL"):
        connect(api_key="key")
    with pytest.raises(errors.ConfigurationError, match="not a usable URL"):
        connect(api_key="key", url="127.0.0.1:1").me()


def test_an_address_where_nothing_listens(connect):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(errors.UnreachableError, match=url):
            connect(url=url, api_key="key", retry_seconds=0.1).me()


def test_a_closed_client_opens_nothing_more(client, box):
    client.close()
    with pytest.raises(errors.ConfigurationError, match="closed"):
        box.exec(["true"])


def test_running_commands_is_a_right_of_its_own(cluster, workspace, connect):
    def client_with(resource, verb):
        rules = [{"apiGroups": ["boxwright.dev"], "resources": [resource], "verbs": [verb]}]
        key = cluster.new_api_key(workspace.namespace, cluster.new_account(workspace.namespace, rules))
        return connect(url=workspace.url, api_key=key)

    with pytest.raises(errors.PermissionDeniedError, match="boxes/exec"):
        client_with("boxes", "get").boxes.get(workspace.box).exec(["true"])
    assert client_with("boxes/exec", "create").boxes.ref(workspace.box).exec(["true"]).exit_code == 0


def test_a_key_works_until_it_is_revoked(cluster, workspace, account, connect):
    keys = connect(kubeconfig=cluster.kubeconfig, namespace=workspace.namespace).keys
    made = keys.create("ci", service_account=account)
    client = connect(url=workspace.url, api_key=made.key)
    assert client.namespace() == workspace.namespace
    assert made.prefix in [key.prefix for key in keys.list()]
    assert made.key not in repr(made) + json.dumps(cluster.get("apikeys", "ci", workspace.namespace))
    with pytest.raises(errors.InvalidArgumentError):
        keys.revoke("")
    keys.revoke("ci")

    def refused():
        try:
            client.me()
        except errors.AuthenticationError:
            return True

    eventually(refused)
