from contextlib import ExitStack

import pytest

from boxwright.sdk import AsyncClient, Client
from tests.test_sdk.driving import background_loop, driven
from tests.test_sdk.faulty_network import faulty_network
from tests.test_sdk.fixtures import folder, no_ambient_cluster, workspace  # noqa: F401


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes clients. A test that uses it runs once with each kind."""
    with ExitStack() as stack:
        if request.param == "sync":
            yield lambda **options: stack.enter_context(Client(**options))
        else:
            loop = stack.enter_context(background_loop())
            yield lambda **options: stack.enter_context(driven(AsyncClient(**options), loop))


@pytest.fixture
def client(connect, workspace):  # noqa: F811
    return connect(url=workspace.url, api_key=workspace.api_key)


@pytest.fixture
def box(client, workspace):  # noqa: F811
    return client.boxes.get(workspace.box)


@pytest.fixture
def one_client(workspace):  # noqa: F811
    """For slow tests of logic that both kinds share."""
    with Client(url=workspace.url, api_key=workspace.api_key) as client:
        yield client


@pytest.fixture
def network(workspace):  # noqa: F811
    with faulty_network(workspace.url) as relay:
        yield relay
