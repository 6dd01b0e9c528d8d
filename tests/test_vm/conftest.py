import pytest
import pytest_asyncio

from tests.support.images import Image, busybox
from tests.support.vms import Workshop


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def workshop(tmp_path_factory):
    workshop = Workshop(tmp_path_factory.mktemp("vms"))
    yield workshop
    await workshop.close()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def image(workshop):
    return await workshop.add_image(Image([busybox()], env=["FROM=image", "ONLY=image"]))


@pytest.fixture
def sandbox(workshop, image):
    """Starts a VM of the BusyBox image, with these fields of a Box's spec."""
    return lambda **fields: workshop.sandbox(image, **fields)


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def box(workshop, image):
    async with workshop.sandbox(image, variables={"FROM": "box"}) as started:
        yield started
