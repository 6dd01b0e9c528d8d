"""How much of each node's budget is spoken for, counting placements that the watch has yet to show."""

from dataclasses import dataclass
from typing import Self

from boxwright.crds.box import Box


@dataclass(frozen=True)
class Usage:
    cpus: int = 0
    memory: int = 0
    disk: int = 0

    @classmethod
    def of(cls, box: Box) -> Self:
        shape = box.spec.shape
        # A box that is asked to stop holds its CPUs and memory until it has.
        phase, is_current = box.status.phase, box.status.observed_generation == box.metadata.generation
        if (is_current and phase in ("Stopped", "Failed")) or (box.spec.state == "Stopped" and phase != "Running"):
            return cls(disk=shape.disk)
        return cls(shape.cpus, shape.memory, shape.disk)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.cpus + other.cpus, self.memory + other.memory, self.disk + other.disk)

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(self.cpus - other.cpus, self.memory - other.memory, self.disk - other.disk)


class Ledger:
    def __init__(self) -> None:
        self._claims: dict[str, tuple[str, Usage]] = {}
        self._totals: dict[str, Usage] = {}

    def used(self, node: str) -> Usage:
        return self._totals.get(node, Usage())

    def claim(self, box: Box, node: str) -> bool:
        """Counts the box against the node, in place of its earlier claim. Says whether that claim was different."""
        claim = (node, Usage.of(box))
        if self._claims.get(box.uid) == claim:
            return False
        had_claim = self.release(box)
        self._claims[box.uid] = claim
        self._totals[node] = self.used(node) + claim[1]
        return had_claim

    def release(self, box: Box) -> bool:
        """Says whether the box had a claim."""
        if box.uid not in self._claims:
            return False
        node, usage = self._claims.pop(box.uid)
        self._totals[node] -= usage
        if self._totals[node] == Usage():
            del self._totals[node]
        return True
