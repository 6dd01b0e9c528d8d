import json
import re
from pathlib import Path

from boxwright.api.errors import Reason
from boxwright.api.routes import ROUTES
from boxwright.gateway.rest.app import HANDLERS


def test_the_openapi_document_has_exactly_the_served_routes(cluster, api):
    document = api.ok("GET", f"{cluster.url}/v1/openapi.json")
    described = {
        (method.upper(), path, operation["operationId"])
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert described == {(route.method, route.path, route.operation) for route in HANDLERS}
    assert len(described) == len({route.operation for route in ROUTES}) == len(ROUTES)
    references = set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(document)))
    assert references <= {f"#/components/schemas/{name}" for name in document["components"]["schemas"]}


def test_the_handshake_states_sizes_and_limits(cluster, api):
    config = api.ok("GET", f"{cluster.url}/v1/config")
    assert config["defaults"] == config["sizes"]["small"] == {"cpus": 1, "memory_mib": 512, "disk_size_gb": 4}
    assert config["limits"]["json_bytes"] == 3 << 20


def test_the_manual_lists_every_reason():
    manual = (Path(__file__).parents[2] / "docs/rest-api.md").read_text()
    assert [name for name in Reason.__members__ if f"`{name.lower()}`" not in manual] == []
