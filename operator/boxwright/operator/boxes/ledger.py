"""How much of each node's budget is spoken for, counting placements that the watch has yet to show."""

from dataclasses import dataclass
from typing import Self

from boxwright.crds.box import Box
from boxwright.crds.resource import RECONCILING
from boxwright.crds.volume import Volume


@dataclass(frozen=True)
class Usage:
    cpus: int = 0
    memory: int = 0
    disk: int = 0

    @classmethod
    def of(cls, obj: Box | Volume) -> Self:
        if isinstance(obj, Volume):
            return cls(disk=obj.spec.disk.bytes if obj.spec.disk else 0)
        shape = obj.spec.shape
        return cls(disk=shape.disk) if _is_at_rest(obj) else cls(shape.cpus, shape.memory, shape.disk)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.cpus + other.cpus, self.memory + other.memory, self.disk + other.disk)

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(self.cpus - other.cpus, self.memory - other.memory, self.disk - other.disk)


_NOTHING = Usage()


def _is_at_rest(box: Box) -> bool:
    """A box holds its CPUs and memory until it has stopped or paused, and again from when it is asked to run."""
    state, status = box.spec.state, box.status
    is_current = status.observed_generation == box.metadata.generation
    if status.phase == "Paused":
        return state != "Running" or (is_current and not status.holds(RECONCILING))
    return (is_current and status.phase in ("Stopped", "Failed")) or (state == "Stopped" and status.phase != "Running")


class Ledger:
    def __init__(self) -> None:
        self._claims: dict[str, tuple[str, Usage]] = {}
        self._totals: dict[str, Usage] = {}

    def used(self, node: str) -> Usage:
        return self._totals.get(node, _NOTHING)

    def claim(self, obj: Box | Volume, node: str) -> bool:
        """Counts the object against the node, in place of its earlier claim. Says whether that claim was different."""
        claim = (node, Usage.of(obj))
        if self._claims.get(obj.uid) == claim:
            return False
        had_claim = self.release(obj)
        self._claims[obj.uid] = claim
        self._totals[node] = self.used(node) + claim[1]
        return had_claim

    def release(self, obj: Box | Volume) -> bool:
        """Says whether the object had a claim."""
        if obj.uid not in self._claims:
            return False
        node, usage = self._claims.pop(obj.uid)
        self._totals[node] = self.used(node) - usage
        if self._totals[node] == _NOTHING:
            del self._totals[node]
        return True
