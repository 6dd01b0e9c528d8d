from contextlib import ExitStack

import pytest

from tests.support.network import isolated_world
from tests.support.origin import ORIGIN_CA, web_origin
from tests.test_egress.rig import Box, Node


@pytest.fixture(scope="package")
def world():
    with isolated_world() as made:
        yield made


@pytest.fixture(scope="package")
def node(world, tmp_path_factory):
    settings = {"trusted_cas": [ORIGIN_CA], "open_ranges": ["10.9.0.0/16"], "closed_ranges": ["203.0.113.128/25"]}
    with Node(world, tmp_path_factory.mktemp("node"), **settings) as made:
        yield made


@pytest.fixture
def keep():
    """Enters a context, such as a socket, for the length of the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def box(node, keep):
    return keep(Box(node))


@pytest.fixture
def names(world):
    world.resolver.names.clear()
    world.resolver.asked.clear()
    return world.resolver.names


@pytest.fixture
def origin(world, names, keep, tmp_path):
    """api.test and other.test share an address."""
    names |= {"api.test": ["203.0.113.10", "2001:db8:2::10"], "other.test": ["203.0.113.10"]}
    return keep(web_origin(world, tmp_path))
