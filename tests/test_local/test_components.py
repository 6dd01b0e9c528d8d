from boxwright.crds.broker import AUDIENCE


def test_a_killed_component_can_be_started_alone(cluster):
    before = cluster.pid("node-2"), cluster.pid("node-1")
    cluster.kill("node-2")
    assert cluster.pid("node-2") is None
    cluster.start("node-2")
    assert cluster.pid("node-2") not in (None, before[0])
    assert cluster.pid("node-1") == before[1]


def test_a_node_can_read_no_secrets(cluster):
    kubeconfig = cluster.home.root / "credentials/node-1.kubeconfig"
    assert "Forbidden" in cluster.kubectl("get", "secrets", "-A", kubeconfig=kubeconfig, check=False).stderr


def test_the_token_for_the_broker_names_its_node_and_is_no_use_at_the_api_server(cluster):
    def review(audiences):
        token = (cluster.home.root / "credentials/node-1-broker.token").read_text()
        body = {"spec": {"token": token, "audiences": audiences}}
        return cluster.api.create("/apis/authentication.k8s.io/v1/tokenreviews", body)["status"]

    assert review([AUDIENCE])["user"]["extra"]["authentication.kubernetes.io/node-name"] == ["node-1"]
    assert not review([]).get("authenticated")
