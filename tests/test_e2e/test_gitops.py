"""The kustomize example, as Flux and Argo CD would apply and judge it."""

import base64
import json
import subprocess
from pathlib import Path

import pytest
import yaml

from boxwright.crds.generate import KINDS
from tests.support.boxes import BoxHandle, condition
from tests.support.waiting import eventually
from tests.test_e2e.conftest import write_small_image

EXAMPLES = Path(__file__).parents[2] / "examples"
OURS = {kind.kind: kind.plural for kind in KINDS if kind.kind not in ("ApiKey", "Approval", "Ticket")}
USERS_FIRST = ("Tunnel", "web", "Snapshot", "Volume", "golden", "Webhook", "Image", "RegistryLogin", "ConfigMap")


def as_lua(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"[{as_lua(key)}]={as_lua(each)}" for key, each in value.items()) + "}"
    return (
        "{" + ",".join(map(as_lua, value)) + "}" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
    )


def argo_health(obj):
    patch = yaml.safe_load((EXAMPLES / "argocd-health.yaml").read_text())
    check = yaml.safe_load(patch["data"]["resource.customizations"])["boxwright.dev/*"]["health.lua"]
    seen = {**obj, "metadata": {"generation": obj["metadata"]["generation"]}}
    script = f"obj = {as_lua(seen)}; io.write((function() {check} end)().status)"
    return subprocess.run(["lua5.1", "-"], input=script, capture_output=True, text=True, check=True).stdout


def flux_health(obj):
    """The rules of kstatus for a kind that it does not know."""
    status = obj.get("status", {})
    if status.get("observedGeneration", obj["metadata"]["generation"]) != obj["metadata"]["generation"]:
        return "InProgress"
    holds = {entry["type"] for entry in status.get("conditions", []) if entry["status"] == "True"}
    return "InProgress" if "Reconciling" in holds else "Failed" if "Stalled" in holds else "Current"


@pytest.fixture
def manifests(cluster, namespace, registry, tmp_path):
    """Built with a name prefix, and aimed at this machine. Each comes before those that it refers to."""
    registry.push(write_small_image(tmp_path / "layout"), "team/busybox:stable")
    changes = {
        "RegistryLogin": {"host": registry.host, "transport": "http"},
        "Webhook": {"url": "http://127.0.0.1:9/", "enabled": False},
    }
    changes["Image"] = {"reference": f"{registry.host}/team/busybox:stable"}
    (tmp_path / "example").symlink_to(EXAMPLES / "gitops")
    (tmp_path / "kustomization.yaml").write_text(json.dumps({"resources": ["example"], "namePrefix": "my-"}))
    built = list(yaml.safe_load_all(cluster.kubectl("kustomize", tmp_path).stdout))
    for each in built:
        each.get("spec", {}).update(changes.get(each["kind"], {}))
        for step in each.get("spec", {}).get("execs", []):
            step["command"][-1] = f"sleep 2; {step['command'][-1]}"  # So that a hasty Snapshot would miss it.
    assert "example.com" not in str(built)
    assert {each["kind"] for each in built} == {*OURS, "ConfigMap"}

    login = {"username": "a", "password": "b"}
    for name, kind, data in (
        ("registry", "kubernetes.io/basic-auth", login),
        ("hook-key", "Opaque", {"key": f"whsec_{base64.b64encode(bytes(32)).decode()}"}),
    ):
        metadata = {"name": name, "annotations": {"boxwright.dev/hosts": registry.host}}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "stringData": data}, namespace
        )

    def place(each):
        return USERS_FIRST.index(
            each["metadata"]["name"].removeprefix("my-") if each["kind"] == "Box" else each["kind"]
        )

    return sorted(built, key=place)


def test_the_example_converges_in_the_worst_order_and_never_drifts(cluster, namespace, manifests):
    def live(manifest):
        return cluster.get(OURS[manifest["kind"]], manifest["metadata"]["name"], namespace)

    def seen(manifest):
        obj = live(manifest)
        return obj["status"]["observedGeneration"] == obj["metadata"]["generation"] and obj

    ours = [each for each in manifests if each["kind"] in OURS]
    for manifest in manifests:
        created = cluster.apply(manifest, namespace)
        if manifest in ours:
            assert (flux_health(created), argo_health(created)) == ("InProgress", "Progressing")
            waiting = eventually(lambda manifest=manifest: seen(manifest))
            assert (flux_health(waiting) == "Current") == (condition(waiting["status"])["status"] == "True")

    for manifest in ours:
        eventually(lambda manifest=manifest: flux_health(live(manifest)) == "Current")
        assert argo_health(live(manifest)) == "Healthy"

    everything = {"apiVersion": "v1", "kind": "List", "items": manifests[::-1]}
    as_flux = "--server-side", "--field-manager=boxwright-local", f"--namespace={namespace}", "--filename=-"
    cluster.kubectl("apply", *as_flux, input=everything)
    for obj in map(live, ours):
        assert obj["metadata"]["generation"] == 1
        assert not obj["metadata"].keys() & {"labels", "annotations"}
        assert [each["manager"] for each in obj["metadata"]["managedFields"] if "f:spec" in each["fieldsV1"]] == [
            "boxwright-local"
        ]

    (spec,) = (each["spec"] for each in ours if (each["kind"], each["metadata"]["name"]) == ("Box", "my-web"))
    web = BoxHandle(cluster, namespace, "my-web", **spec)
    assert web.output("ls /srv/www").split() == ["built", "index.html", "uploads"]
    web.edit(state="Stopped")
    web.wait(reason="Stopped")
    assert (flux_health(web.get()), argo_health(web.get())) == ("Current", "Suspended")


def test_a_box_that_needs_help_is_unhealthy(create):
    box = create(user="mallory")
    box.wait("Stalled")
    assert (flux_health(box.get()), argo_health(box.get())) == ("Failed", "Degraded")
