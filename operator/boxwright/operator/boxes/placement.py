"""Which node gets a box, or else what keeps it off each of them. No I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from boxwright.crds.box import Box, ResolvedImage
from boxwright.crds.compatibility import Platform
from boxwright.crds.core import Node, Taint
from boxwright.crds.image import is_loaded
from boxwright.crds.likeness import likeness
from boxwright.crds.node_report import NodeReport
from boxwright.crds.units import approximate_quantity
from boxwright.operator.boxes.ledger import Usage

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_CAUSES_SHOWN = 5
_PROGRESS = {"Ready": 2, "Pulling": 1, None: 0, "Failed": -1}


class Reason(StrEnum):
    """In the order of the checks. A waiting box shows the reason of the node that passed the most."""

    NO_NODES = "NoNodes"
    SELECTOR = "NodeSelectorMismatch"
    NOT_READY = "NodeNotReady"
    UNFIT = "NodeCannotRunVMs"
    CORDONED = "NodeCordoned"
    TAINTED = "UntoleratedTaint"
    ARCHITECTURE = "WrongArchitecture"
    IMAGE = "ImageNotOnNode"
    INCOMPATIBLE = "NoCompatibleNode"
    CPU = "InsufficientCPU"
    MEMORY = "InsufficientMemory"
    DISK = "InsufficientDisk"


class Obstacle(NamedTuple):
    reason: Reason
    message: str


class Placement(NamedTuple):
    node: str
    image: ResolvedImage
    spare: str | None = None  # The likeness of the spare that the box should find there.


class Candidate(NamedTuple):
    node: Node
    report: NodeReport | None  # None without a current Lease
    used: Usage
    # By box, the likeness of each spare that was promised since the report
    promised: Mapping[str, str] = {}


class Cargo(NamedTuple):
    """Saved state that the box starts from, which brings its image with it."""

    needs: Platform | None = None  # Of its memory.
    may_lose_memory: bool = True  # Whether a node where only its disk can start is better than none.
    home: str | None = None  # The node that has it already.


def is_drained(box: Box, node: Node) -> bool:
    return node.spec.unschedulable and not _tolerates(box, _CORDON)


def place(
    box: Box, images: Mapping[str, ResolvedImage], candidates: Sequence[Candidate], cargo: Cargo | None = None
) -> Placement | Obstacle:
    """`images` is the box's image for each architecture that it is built for."""
    obstacles: dict[Obstacle, list[str]] = defaultdict(list)
    wish = _Wish(box, images, cargo)
    # Ranking is cheap and checking is not, so the best is checked first. Of equals, that is the first by name.
    for candidate in sorted(sorted(candidates, key=attrgetter("node.metadata.name")), key=wish.merit, reverse=True):
        if obstacle := _obstacle(box, images, candidate, cargo):
            obstacles[obstacle].append(candidate.node.name)
        elif report := candidate.report:
            return Placement(candidate.node.name, images[report.architecture], wish.spare(report, candidate.promised))
    summary = _summary(obstacles)
    if summary.reason is Reason.INCOMPATIBLE and cargo and cargo.may_lose_memory:
        return place(box, images, candidates, cargo._replace(needs=None))
    return summary


def _obstacle(
    box: Box, images: Mapping[str, ResolvedImage], candidate: Candidate, cargo: Cargo | None
) -> Obstacle | None:
    node, report = candidate.node, candidate.report
    for key, value in sorted(box.spec.node_selector.items()):
        if node.metadata.labels.get(key) != value:
            return Obstacle(Reason.SELECTOR, f"lacks the label {key}={value}")
    if report is None:
        return Obstacle(Reason.NOT_READY, "has no node agent reporting")
    if report.problem:
        return Obstacle(Reason.UNFIT, f"cannot run VMs ({report.problem})")
    if is_drained(box, node):
        return Obstacle(Reason.CORDONED, "is cordoned")
    for taint in node.spec.taints:
        if taint.effect != "PreferNoSchedule" and not _tolerates(box, taint):
            return Obstacle(Reason.TAINTED, f"has the taint {taint}, which the box does not tolerate")
    if report.architecture not in images:
        built_for = ", ".join(sorted(images)) or "no Linux platform"
        return Obstacle(Reason.ARCHITECTURE, f"is {report.architecture}, but the image is built for {built_for}")
    image = images[report.architecture]
    state = report.image_states.get((image.repository, image.manifest_digest))
    if not cargo and is_loaded(image.repository) and state != "Ready":
        return Obstacle(Reason.IMAGE, "is not where the image was loaded")
    if cargo and cargo.needs and (why := cargo.needs.obstacle(report.platform)):
        return Obstacle(Reason.INCOMPATIBLE, f"cannot run its memory ({why})")
    return _shortage(box, report, candidate.used)


def _shortage(box: Box, report: NodeReport, used: Usage) -> Obstacle | None:
    shape, claim, budget = box.spec.shape, Usage.of(box), report.budget
    shortages = []
    for reason, name, show, wanted, claimed, total, taken in (
        (Reason.CPU, "CPUs", str, shape.cpus, claim.cpus, budget.cpus, used.cpus),
        (Reason.MEMORY, "memory", approximate_quantity, shape.memory, claim.memory, budget.memory, used.memory),
        (Reason.DISK, "disk", approximate_quantity, shape.disk, claim.disk, budget.disk, used.disk),
    ):
        free = max(total - taken, 0)
        # A box that is created stopped claims less than it wants, but must be able to start there one day.
        if claimed > free or wanted > total:
            shortages.append(Obstacle(reason, f"{name} (needs {show(wanted)}, {show(free)} of {show(total)} free)"))
    if not shortages:
        return None
    return Obstacle(shortages[0].reason, f"is short of {' and '.join(each.message for each in shortages)}")


def _tolerates(box: Box, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in box.spec.tolerations)


class _Wish:
    """What a box would like of a node, worked out once for all of them."""

    def __init__(self, box: Box, images: Mapping[str, ResolvedImage], cargo: Cargo | None) -> None:
        spec, shape = box.spec, box.spec.shape
        self._box = box
        self._home = cargo and cargo.home
        self._images = {name: (image.repository, image.manifest_digest) for name, image in images.items()}
        self._shape = shape.cpus, shape.memory, shape.disk
        takes_spares = spec.state == "Running" and not (spec.snapshot_ref or spec.fork_ref)
        self._likeness = cache(lambda architecture: likeness(images[architecture], spec) if takes_spares else None)

    def spare(self, report: NodeReport, promised: Mapping[str, str]) -> str | None:
        pools = [pool for pool in report.pools if pool.namespace in (None, self._box.namespace)]
        if not (wanted := pools and self._likeness(report.architecture)):
            return None
        ready = sum(pool.ready for pool in pools if pool.likeness == wanted)
        taken = sum(each == wanted and uid != self._box.uid for uid, each in promised.items())
        return wanted if ready > taken else None

    def merit(self, candidate: Candidate) -> tuple[float, ...]:
        """Higher is better, and earlier parts outrank later ones."""
        node, report, used, promised = candidate
        if not (report and (image := self._images.get(report.architecture))):
            return ()
        state, budget = report.image_states.get(image), report.budget
        return (
            node.metadata.name == self._home,
            not node.spec.taints or all(_tolerates(self._box, taint) for taint in node.spec.taints),
            bool(report.pools and self.spare(report, promised)),
            (image[1], self._shape) in report.template_keys,
            _PROGRESS[state],
            -max(used.cpus / (budget.cpus or 1), used.memory / (budget.memory or 1)),
        )


def _summary(obstacles: Mapping[Obstacle, list[str]]) -> Obstacle:
    if not obstacles:
        return Obstacle(Reason.NO_NODES, "The cluster has no nodes.")
    nearest_first = sorted(
        obstacles, key=lambda obstacle: (-list(Reason).index(obstacle.reason), min(obstacles[obstacle]))
    )
    causes = [f"{_some_of(obstacles[obstacle])} {obstacle.message}" for obstacle in nearest_first[:_CAUSES_SHOWN]]
    if others := sum(len(obstacles[obstacle]) for obstacle in nearest_first[_CAUSES_SHOWN:]):
        causes.append(f"{others} more not shown")
    return Obstacle(nearest_first[0].reason, f"No node can take the box: {'; '.join(causes)}.")


def _some_of(nodes: list[str]) -> str:
    return f"{min(nodes)} (like {len(nodes) - 1} more)" if len(nodes) > 1 else nodes[0]
