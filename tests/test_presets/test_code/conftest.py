"""The preset is slow to prepare, so these tests have a cluster of their own, one template, and mostly one box."""

import pytest

from boxwright.sdk import Client
from tests.support.presets import preset_cluster
from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401

CODE = {"image_ref": "code", "user": "user", "working_dir": "/home/user"}  # As E2B's, to share their template.


@pytest.fixture(scope="package")
def cluster(request):
    with preset_cluster(request, "code") as started:
        yield started


@pytest.fixture(scope="package")
def client(cluster):
    with Client(url=cluster.url, api_key=cluster.api_key) as client:
        yield client


@pytest.fixture(scope="package")
def box(client):
    secret = {"env": "TOKEN", "value": "the-real-value", "hosts": ["api.test"]}
    return client.boxes.create(**CODE, env={"GREETING": "hello"}, secrets=[secret], wait=3000)
