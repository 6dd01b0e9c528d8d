"""Which of a box's writes give way to other boxes that are starting."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from boxwright.crds.box import Box, BoxStatus
from boxwright.crds.resource import ready, reconciling
from boxwright.node.boxes import reporter
from tests.support.waiting import eventually_async

STARTING = BoxStatus(phase="Pending", conditions=reconciling("Starting"))
RUNNING = BoxStatus(phase="Running", conditions=ready("Running"))


@pytest.fixture
async def node(monkeypatch):
    for name in ("WHILE_STARTING", "WHILE_EXECS_RUN", "FINALIZER", "WHILE_BUSY"):
        monkeypatch.setattr(reporter, f"_HOLD_{name}", 0.001)
    for name in ("_STEP_PATIENCE", "_FINALIZER_PATIENCE"):
        monkeypatch.setattr(reporter, name, 600)
    node = Mock(apply_status=AsyncMock(return_value=None), add_finalizer=AsyncMock(return_value=None))
    node.is_busy.return_value = True
    box = Box(metadata={"name": "box", "resourceVersion": "1"})
    node.reporter = reporter.Reporter(node, Mock(), box, node.is_busy)
    task = asyncio.create_task(node.reporter.run())
    yield node
    task.cancel()


async def held_back(node):
    node.is_busy.reset_mock()
    await eventually_async(lambda: node.is_busy.call_count > 2, 30)


async def test_a_busy_node_writes_only_what_someone_waits_for(node):
    node.reporter.report(STARTING)
    await held_back(node)
    node.reporter.report(RUNNING)
    await held_back(node)
    assert [call.args[1] for call in node.apply_status.call_args_list] == [RUNNING]
    assert not node.add_finalizer.called

    node.is_busy.return_value = False
    await eventually_async(lambda: node.add_finalizer.called, 30)


async def test_a_node_that_stays_busy_writes_it_all_the_same(node, monkeypatch):
    for name in ("_STEP_PATIENCE", "_FINALIZER_PATIENCE"):
        monkeypatch.setattr(reporter, name, 0.01)
    node.reporter.report(STARTING)
    await eventually_async(lambda: node.apply_status.called and node.add_finalizer.called, 30)
