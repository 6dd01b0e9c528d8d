"""When a node counts as lost. The timers are short, and the test delivers the Leases."""

import asyncio
import itertools

from boxwright.crds.core import Lease
from boxwright.operator.moves.lost import LostNodes
from boxwright.operator.view import View
from tests.support.waiting import eventually_async


async def test_no_node_is_lost_while_no_lease_is_heard_of():
    view, versions = View(), itertools.count(1)
    lost = LostNodes(view, grace_seconds=0.2, silence_seconds=0.1)
    assert "silent" not in lost
    await asyncio.sleep(0.6)
    assert "silent" not in lost

    async def renew_our_own():
        while True:
            view.leases.put(Lease(metadata={"name": "operator", "resourceVersion": str(next(versions))}))
            await asyncio.sleep(0.01)

    renewing = asyncio.create_task(renew_our_own())
    await eventually_async(lambda: "silent" in lost)
    renewing.cancel()
