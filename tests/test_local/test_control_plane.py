import json
import ssl

import httpx

from tests.support.waiting import eventually


def test_a_stranger_is_refused(control_plane):
    tls = ssl.create_default_context(cafile=control_plane.home.root / "credentials/pki/ca.crt")
    assert httpx.get(f"{control_plane.server}/version", verify=tls, trust_env=False).status_code == 401


def test_a_service_account_has_no_rights_of_its_own(control_plane, namespace):
    eventually(lambda: control_plane.api.get(f"/api/v1/namespaces/{namespace}/serviceaccounts/default"))
    kubeconfig = control_plane.kubeconfig_for("default", namespace)
    assert "Forbidden" in control_plane.kubectl("get", "secrets", kubeconfig=kubeconfig, check=False).stderr


def test_other_users_can_read_no_data_or_credential(control_plane):
    for name in ("credentials", "etcd", "kubeconfig", "logs", "run"):
        assert (control_plane.home.root / name).stat().st_mode & 0o077 == 0, name


def test_a_node_is_labelled_and_untainted(control_plane):
    node = control_plane.register_node("labelled")
    control_plane.kubectl("delete", "node", "labelled")
    assert node["metadata"]["labels"]["kubernetes.io/hostname"] == "labelled"
    assert "taints" not in node["spec"]


def test_a_watch_needs_no_resource_version(control_plane, namespace):
    boxes = f"/apis/boxwright.dev/v1alpha1/namespaces/{namespace}/boxes"
    control_plane.api.create(boxes, {"apiVersion": "boxwright.dev/v1alpha1", "kind": "Box", "metadata": {"name": "a"}})
    control_plane.api.create(
        "/api/v1/namespaces/default/configmaps", {"metadata": {"name": namespace}}
    )  # A later write.
    with control_plane.api.http.stream("GET", boxes, params={"watch": "true"}) as response:
        assert json.loads(next(response.iter_lines()))["type"] == "ADDED"
