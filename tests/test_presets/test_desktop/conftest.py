"""A desktop is slow under emulation, so these tests have one template, and mostly one box."""

import pytest

from boxwright.sdk import Client
from tests.support.presets import preset_cluster
from tests.test_presets.test_desktop.probe import Probe
from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401


@pytest.fixture(scope="package")
def cluster(request):
    with preset_cluster(request, "desktop") as started:
        yield started


@pytest.fixture(scope="package")
def client(cluster):
    with Client(url=cluster.url, api_key=cluster.api_key) as client:
        yield client


@pytest.fixture(scope="package")
def box(client):
    with client.boxes.create(image_ref="desktop", wait=3000) as made:
        yield made


@pytest.fixture
def probe(box):
    with Probe(box) as opened:
        yield opened
