import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
import yaml

from boxwright.kube import Cluster
from boxwright.local.components import python_module
from boxwright.local.ports import is_listening
from tests.support.waiting import eventually
from tests.test_gateway.rest import Rest


@pytest.fixture(scope="package")
def api(cluster):
    """A client that may do everything in a namespace which these tests share."""
    with cluster.fresh_namespace() as namespace, Rest(cluster.url, cluster.new_api_key(namespace), namespace) as client:
        yield client


@pytest.fixture(scope="package")
def box(api):
    """The path of a shared box, whose main process has written five lines."""
    return api.create(name="shared", spec={"command": ["sh", "-c", "seq 5; exec sleep infinity"]})


@pytest.fixture
async def kube(cluster):
    async with await Cluster.connect(cluster.kubeconfig) as connected:
        yield connected


@pytest.fixture
def new_box(api):
    made = []

    def create(**fields):
        made.append(api.create(**fields))
        return made[-1]

    yield create
    for path in made:
        api.delete(path)


@pytest.fixture
def user(cluster, api):
    """Makes a client with these RBAC rules, each given as (verbs, resource) or (verbs, resource, name)."""
    with ExitStack() as stack:

        def make(*rights):
            rules = [
                {"apiGroups": ["boxwright.dev"], "verbs": verbs.split(), "resources": [kind], "resourceNames": names}
                for verbs, kind, *names in rights
            ]
            account = cluster.new_account(api.namespace, rules)
            client = Rest(cluster.url, cluster.new_api_key(api.namespace, account), api.namespace)
            client.account = account
            return stack.enter_context(client)

        yield make


@contextmanager
def second_gateway(cluster, api, folder, *, socket_dir, tls_dir=None, **options):
    """A client of one more gateway. With no `socket_dir`, that reaches the nodes as it would over a network."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = yaml.safe_load((cluster.home.private("run") / "gateway.yaml").read_text())
    settings["gateway"] |= {"port": port, "tlsDir": tls_dir and str(tls_dir)}
    settings["ssh"]["port"] = 0
    settings["node"]["socketDir"] = socket_dir and str(socket_dir)
    settings["monitoring"]["port"] = 0
    (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
    credentials = cluster.home.private("credentials")
    arguments = "--settings", folder / "settings.yaml", "--token-file", credentials / "gateway-broker.token"
    environment = os.environ | {"KUBECONFIG": str(credentials / "gateway.kubeconfig")}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(python_module("boxwright.gateway", *arguments), env=environment, stderr=log)
    try:
        eventually(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, (folder / "log").read_text()
        url = f"{'https' if tls_dir else 'http'}://127.0.0.1:{port}"
        with Rest(url, api.token, api.namespace, **options) as client:
            yield client
    finally:
        process.terminate()
        process.wait()
    assert "Traceback" not in (folder / "log").read_text()


@pytest.fixture(scope="package", autouse=True)
def no_tracebacks(cluster):
    before = len(cluster.log("gateway"))
    yield
    assert "Traceback" not in cluster.log("gateway")[before:]
