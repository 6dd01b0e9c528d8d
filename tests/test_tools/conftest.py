import json

import pytest

from boxwright.sdk import Client
from boxwright.sdk.tools import Policy, Toolbox
from tests.test_sdk.fixtures import folder, no_ambient_cluster, workspace  # noqa: F401


@pytest.fixture(scope="package")
def client(workspace):  # noqa: F811
    with Client(url=workspace.url, api_key=workspace.api_key) as client:
        yield client


@pytest.fixture(scope="package")
def tools(client, workspace):  # noqa: F811
    """It is lent the shared box, and makes others of the same shape."""
    with Toolbox(client, Policy(boxes=[workspace.box], spec={"memory": "256Mi"})) as tools:
        yield tools


@pytest.fixture
def use(tools, workspace):  # noqa: F811
    """Calls a tool on the shared box, and gives the text of its success."""
    return lambda tool, /, **arguments: succeeds(tools, tool, **{"box": workspace.box} | arguments)


def succeeds(tools, tool, /, **arguments):
    result = tools.call(tool, arguments)
    assert not result.is_error, result.text
    return result.text


def fails(tools, tool, /, **arguments):
    result = tools.call(tool, arguments)
    assert result.is_error, result.text
    return result.text


def data(tools, tool, /, **arguments):
    return json.loads(succeeds(tools, tool, **arguments))
