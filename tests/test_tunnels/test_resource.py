import socket

import pytest

from tests.support.waiting import eventually


def manifest(name, **spec):
    spec = {"boxRef": {"name": "servers"}, "port": 8000, **spec}
    return {"apiVersion": "boxwright.dev/v1alpha1", "kind": "Tunnel", "metadata": {"name": name}, "spec": spec}


def settled(cluster, space, name, reason):
    def status():
        found = cluster.get("tunnels", name, space)["status"]
        return reason in [each["reason"] for each in found.get("conditions", [])] and found

    return eventually(status, 60)


def test_a_public_tunnel_has_a_url_and_a_service_that_goes_with_it(cluster, space, box, visit):
    cluster.apply(manifest("web", visibility="Public", service={"name": "web", "port": 80}), space)
    status = settled(cluster, space, "web", "Open")
    eventually(lambda: visit(status["url"]).status_code == 200, 60)
    alias = f"/api/v1/namespaces/{space}/services/web"
    name, namespace, *_ = cluster.api.get(alias)["spec"]["externalName"].split(".")
    inner = f"/api/v1/namespaces/{namespace}/services/{name}"
    assert cluster.api.get(inner)["spec"]["ports"] == [
        {"port": 80, "targetPort": status["publishedPort"], "protocol": "TCP"}
    ]
    cluster.kubectl("delete", "tunnel", "web", "-n", space)
    eventually(lambda: not cluster.api.get(alias) and not cluster.api.get(inner), 60)


def test_a_port_that_another_program_holds_shows_until_it_is_free(cluster, space, box):
    spare = box.expose(7000, protocol="TCP", public=True, address="::1")
    box.withdraw(spare.name)
    with socket.create_server(("127.0.0.1", spare.published_port)):
        wanted = manifest("held", port=7000, protocol="TCP", visibility="Public", publishedPort=spare.published_port)
        cluster.apply(wanted, space)
        assert "already in use" in str(settled(cluster, space, "held", "PortUnavailable")["conditions"])
    assert "bindFailure" not in settled(cluster, space, "held", "Open")
    box.withdraw("held")


def test_a_tunnel_to_an_earlier_box_does_not_lead_to_its_namesake(cluster, space, box, visit):
    cluster.apply(manifest("old", visibility="Public", boxRef={"name": box.name, "uid": "earlier"}), space)
    assert visit(settled(cluster, space, "old", "BoxReplaced")["url"]).status_code == 404


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"address": "example"}, "leads only into the box"),
        ({"protocol": "TCP", "publishedPort": 20000}, "needs visibility: Public"),
        ({"service": {"name": "web"}}, "needs visibility: Public"),
    ],
)
def test_an_unsafe_spec_is_refused(cluster, space, spec, cause):
    assert cause in cluster.kubectl("create", "-n", space, "-f-", input=manifest("bad", **spec), check=False).stderr


def test_making_a_tunnel_takes_exec_on_that_box(cluster, space):
    may = {"apiGroups": ["boxwright.dev"], "verbs": ["create"]}
    rules = [may | {"resources": ["tunnels"]}, may | {"resources": ["boxes/exec"], "resourceNames": ["mine"]}]
    kubeconfig = cluster.kubeconfig_for(cluster.new_account(space, rules), space)

    def create(box):
        tunnel = manifest(box, boxRef={"name": box})
        return cluster.kubectl("create", "-n", space, "-f-", input=tunnel, check=False, kubeconfig=kubeconfig)

    eventually(lambda: create("mine").returncode == 0, 60)
    assert "on its boxes/exec" in create("servers").stderr
