"""One cluster with no bucket, and a registry with a password that serves BusyBox as the base."""

import pytest

from boxwright.sdk import Client
from tests.support import images
from tests.support.presets import preset_cluster
from tests.support.registry import PASSWORD, USERNAME, run_registry
from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401

# Builders of one shape share a template.
SMALL = {"size": "small"}


@pytest.fixture(scope="package")
def cluster(request):
    with preset_cluster(request, "builder") as started:
        yield started
        for component in ("gateway", "operator"):
            assert "Traceback" not in started.log(component)


@pytest.fixture(scope="package")
def client(cluster):
    with Client(kubeconfig=cluster.kubeconfig, namespace="default") as client:
        yield client


@pytest.fixture(scope="package")
def registry(client, tmp_path_factory):
    with run_registry(tmp_path_factory.mktemp("registry"), auth=True) as running:
        login = {"username": USERNAME, "password": PASSWORD, "transport": "http"}
        client.registries.add(running.host, search=True, **login)  # So no short name is sought beyond this machine.
        client.registries.add(running.host, prefix="out", push=True, **login)
        yield running


@pytest.fixture(scope="package")
def busybox(registry, tmp_path_factory):
    layout = images.write_layout(tmp_path_factory.mktemp("busybox"), images.Image([images.busybox()]))
    return registry.push(layout, "busybox:1")
