import httpx
import pytest

from boxwright.sdk import Client
from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401
from tests.test_tunnels.rig import serving_box


@pytest.fixture(scope="package")
def space(cluster):
    logged = len(cluster.log("gateway"))
    with cluster.fresh_namespace() as namespace:
        yield namespace
    assert "Traceback" not in cluster.log("gateway")[logged:], cluster.log("gateway")[-4000:]


@pytest.fixture(scope="package")
def api_key(cluster, space):
    return cluster.new_api_key(space)


@pytest.fixture(scope="package")
def box(cluster, api_key):
    with Client(url=cluster.url, api_key=api_key) as client, serving_box(client, "servers") as box:
        yield box


@pytest.fixture
def visit(cluster):
    """Asks the gateway for a URL of any host, with no look-up."""

    def get(url, **headers):
        url = httpx.URL(url)
        headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"host": url.netloc.decode()}
        return httpx.get(cluster.url + url.raw_path.decode(), headers=headers, trust_env=False, timeout=120)

    return get
