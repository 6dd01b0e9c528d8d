from functools import partial

import pytest

from tests.support.boxes import BoxHandle
from tests.support.images import Image, busybox, write_layout
from tests.support.registry import run_registry


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with run_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(scope="session")
def small_image(registry, tmp_path_factory):
    image = Image([busybox()], env=["FROM=image"], cmd=["sh", "-c", "echo ran >/tmp/main"])
    return registry.push(write_layout(tmp_path_factory.mktemp("layout"), image), "test/busybox:1")


@pytest.fixture
def create(cluster, namespace, registry, small_image):
    """Makes a Box of the BusyBox image. All are on one node, so that they share one template."""
    login = {"apiVersion": "boxwright.dev/v1alpha1", "kind": "RegistryLogin", "metadata": {"name": "test"}}
    cluster.apply(login | {"spec": {"host": registry.host, "transport": "http"}}, namespace)
    return partial(BoxHandle, cluster, namespace, image=small_image, nodeSelector={"kubernetes.io/hostname": "node-1"})
