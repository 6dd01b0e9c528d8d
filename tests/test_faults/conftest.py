import secrets
import shutil

import pytest

from tests.test_faults.census import Census
from tests.test_faults.rig import start_rig
from tests.test_faults.trial import clear
from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401


def pytest_addoption(parser):
    group = parser.getgroup("faults")
    group.addoption("--seed", default="1", help="of the workload and the faults; `random` picks one")
    group.addoption("--faults", type=int, help="how many; by default, one of each kind")
    group.addoption("--kinds", help="of faults, with commas between them; by default, all")
    group.addoption("--rounds", type=int, default=8, help="of creating and deleting a box")
    group.addoption("--patience", type=float, default=300, help="the seconds that the cluster has to recover")


@pytest.fixture(scope="package")
def seed(pytestconfig):
    chosen = pytestconfig.getoption("seed")
    return secrets.token_hex(4) if chosen == "random" else chosen


@pytest.fixture(scope="package")
def rig(pytestconfig, tmp_path_factory):
    with start_rig(tmp_path_factory.mktemp("faults"), pytestconfig.getoption("patience")) as started:
        yield started


@pytest.fixture(scope="package")
def first_census(rig):
    with rig.client.boxes.create(wait=3000) as box:
        box.exec("true").check()
    return Census(rig)


@pytest.fixture
def census(request, rig, first_census):
    """Each test ends with the cluster as it began. One that fails keeps the components' logs in build/faults."""
    failures = request.session.testsfailed
    yield first_census
    has_passed = False
    try:
        clear(rig, first_census)
        has_passed = request.session.testsfailed == failures
    finally:
        if not has_passed:
            kept = request.config.rootpath / "build/faults"
            shutil.copytree(rig.cluster.home.private("logs"), kept, dirs_exist_ok=True)
