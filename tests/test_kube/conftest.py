import pytest

from boxwright.crds.box import Box
from boxwright.kube import Cluster


@pytest.fixture
async def kube(control_plane):
    async with await Cluster.connect(control_plane.kubeconfig) as connected:
        yield connected


@pytest.fixture
def create_box(kube, namespace):
    def create(name="box", **spec):
        return kube.create(Box(metadata={"name": name, "namespace": namespace}, spec=spec))

    return create
