import pytest

from boxwright.local.control_plane import API_SERVER, CONTROLLER_MANAGER, ETCD, ControlPlane
from boxwright.local.home import default_cache
from boxwright.local.processes import Processes
from boxwright.local.programs import ensure_programs
from tests.support.cluster import Kubernetes, temporary_home


@pytest.fixture(scope="session")
def control_plane():
    """Kubernetes with Boxwright's CRDs and access rules, but none of its components."""
    with temporary_home() as home:
        processes = Processes(home)
        try:
            plane = ControlPlane(home, ensure_programs(default_cache()), processes)
            plane.start()
            yield Kubernetes(home, plane)
        finally:
            for name in (CONTROLLER_MANAGER, API_SERVER, ETCD):
                processes.stop(name)


@pytest.fixture
def namespace(request):
    """A fresh namespace: in `cluster` if the test uses that, else in `control_plane`."""
    kubernetes = request.getfixturevalue("cluster" if "cluster" in request.fixturenames else "control_plane")
    with kubernetes.fresh_namespace() as name:
        yield name
