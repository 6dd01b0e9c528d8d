import pytest

from boxwright.sdk import Client
from tests.test_cli.conftest import box, cli, client  # noqa: F401
from tests.test_sdk.fixtures import folder, no_ambient_cluster, workspace  # noqa: F401


@pytest.fixture(scope="package")
def own_box(cluster, workspace):  # noqa: F811
    """A box that a test may pause or stop, and must leave running."""
    with Client(url=workspace.url, api_key=workspace.api_key) as owner, owner.boxes.create(memory="256Mi") as made:
        yield made
