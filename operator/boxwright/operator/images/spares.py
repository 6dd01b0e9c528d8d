"""Which nodes keep an Image's spares, and what they report of those and of its start. No I/O."""

from boxwright.crds.image import Image, ImageStatus
from boxwright.crds.node_report import PoolReport
from boxwright.crds.resource import READY, Key, reconciling, stalled
from boxwright.crds.warmth import WarmStatus
from boxwright.operator.images.image_status import able_nodes
from boxwright.operator.view import View


def with_spares(status: ImageStatus, image: Image, view: View) -> ImageStatus:
    """Call it once the pull is described. A failure outranks that, but a spare that was taken changes no condition."""
    if not (status.current and status.node_name):
        return status.replace(warm=[], spares=0)
    home, wanted = status.node_name, (image.uid, image.metadata.generation, status.digest)
    pools = {
        (node, pool.size): pool
        for node, report in view.reports.items()
        for pool in report.pools
        if (pool.image_uid, pool.generation, pool.digest) == wanted
    }
    keepers, warm = _keepers(status, view), []
    for size, total in image.spec.spare_counts.items():
        for index, node in enumerate(keepers[:total]):
            pool = pools.get((node, size))
            count = len(range(index, total, len(keepers)))
            ready, message = (pool.ready, pool.message) if pool else (0, "")
            warm.append(WarmStatus(size=size, node_name=node, count=count, ready=ready, message=message))
    status = status.replace(warm=warm, spares=sum(each.ready for each in warm))

    if failed := next(((node, pool) for (node, _), pool in sorted(pools.items()) if pool.failure), None):
        return status.replace(conditions=stalled(failed[1].failure, f"on {failed[0]}: {failed[1].message}"))
    at_home: list[PoolReport] = [pool for (node, _), pool in pools.items() if node == home]
    if image.spec.start and status.holds(READY) and not any(pool.is_prepared for pool in at_home):
        return status.replace(conditions=reconciling("Starting", f"{home} is starting the app of spec.start"))
    return status


def _keepers(status: ImageStatus, view: View) -> list[str]:
    """The nodes that would get the Image's boxes, and first the one that has pulled it."""
    assert status.current
    nodes = [node for name in able_nodes(status.current, view) if (node := view.nodes.get(Key("", name)))]
    open_nodes = [node for node in nodes if not node.spec.unschedulable]
    chosen = [node for node in open_nodes if not node.spec.taints] or open_nodes
    return sorted((node.name for node in chosen), key=lambda name: (name != status.node_name, name))
