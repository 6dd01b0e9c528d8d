import contextlib
import subprocess

import pytest

from boxwright.crds.box import ResolvedImage
from boxwright.crds.image_source import Endpoint, ImageSource
from boxwright.node.images import ImageStore
from tests.support.images import HOST_ARCHITECTURE, write_layout
from tests.support.registry import PASSWORD, USERNAME, run_registry


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with run_registry(tmp_path_factory.mktemp("registry"), auth=True) as running:
        yield running


@pytest.fixture
async def store(tmp_path):
    opened = ImageStore(tmp_path / "store", 1 << 40, lambda: None)
    yield opened
    await opened.settle()


@pytest.fixture
def publish(registry, tmp_path_factory):
    """Pushes an image, and returns it resolved."""

    def push(*images, name="app", **options):
        layout = write_layout(tmp_path_factory.mktemp("layout"), *images, **options)
        return ResolvedImage(
            reference=registry.push(layout, f"{name}:latest"),
            repository=f"{registry.host}/{name}",
            digest=layout.digest,
            manifest_digest=layout.manifests[HOST_ARCHITECTURE],
        )

    return push


def source_of(image, password=PASSWORD, host=None):
    own_host, _, path = image.repository.partition("/")

    async def source():
        endpoint = Endpoint(host=host or own_host, path=path, transport="http", username=USERNAME, password=password)
        return ImageSource(endpoints=[endpoint])

    return source


@pytest.fixture
def mount(tmp_path_factory):
    """Mounts a stored image's disk, to see it as a kernel does."""
    with contextlib.ExitStack() as mounts:

        def mount_disk(stored):
            root = tmp_path_factory.mktemp("root")
            subprocess.run(["mount", "-t", "erofs", "-o", "ro,loop", stored.disk, root], check=True)
            mounts.callback(subprocess.run, ["umount", root], check=True)
            return root

        yield mount_disk
