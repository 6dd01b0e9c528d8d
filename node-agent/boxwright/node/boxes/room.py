"""The node's budget. The operator counts it when it places a box, but a box can grow, or return from a stop."""

import os
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from boxwright.crds.node_report import Budget
from boxwright.crds.settings import BudgetSettings
from boxwright.crds.shape import Shape
from boxwright.crds.storage import NO_ROOM
from boxwright.crds.units import GIB, MIB, approximate_quantity, format_quantity
from boxwright.node.boxes.problems import Problem

_VIRTUAL_CPUS_PER_CPU = 16  # Boxes are idle most of the time, and a shortage of CPU loses nothing.
_RESOURCES = ("cpus", "memory", "disk")


def node_budget(settings: BudgetSettings, state: Path) -> Budget:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    defaults = Budget(
        cpus=_VIRTUAL_CPUS_PER_CPU * len(os.sched_getaffinity(0)),
        memory=memory - max(memory // 10, min(GIB, memory // 2)),
        disk=shutil.disk_usage(state).total * 9 // 10,
    )
    return defaults.replace(**{name: value for name, value in settings if value is not None})


class Room:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget  # What is on offer to boxes and disk Volumes: the whole, less what is kept.
        self.kept: Counter[str] = Counter()  # Bytes of disk, for each kind of thing that has no size of its own.
        self._whole = budget
        self._held: dict[str, Shape] = {}
        self._waiting: dict[str, Callable[[], None]] = {}
        self._loans: dict[str, tuple[Shape, Callable[[], None]]] = {}
        self._borrowers: set[Callable[[], None]] = set()

    def holders(self) -> set[str]:
        return set(self._held.copy())

    def free_disk(self) -> int:
        return max(self.budget.disk - sum(shape.disk for shape in self._held.values()), 0)

    def keep(self, size: int) -> None:
        """Admit a new save, or raise a Problem. It must not take what boxes have been promised."""
        if size > (free := self.free_disk()):
            needs = f"needs {approximate_quantity(size)}, has {approximate_quantity(free)} free"
            raise Problem(NO_ROOM, f"the node's budget lacks disk ({needs})")
        self.note_kept("saves", self.kept["saves"] + size)

    def note_kept(self, kind: str, size: int) -> bool:
        """Says whether that changes the budget."""
        before, self.kept[kind] = self.budget, size
        self.budget = self._whole.replace(disk=max(self._whole.disk - self.kept.total() // MIB * MIB, 0))
        if self.budget.disk > before.disk:
            self._wake_all()
        self._recall_loans()
        return self.budget != before

    def held(self) -> list[Shape]:
        return list(self._held.values())

    def take(self, uid: str, shape: Shape, on_room: Callable[[], None]) -> None:
        """Raises a Problem if the box does not fit. `on_room` is then called when it might."""
        lacks = []
        for name in _RESOURCES:
            wanted, others = getattr(shape, name), (each for key, each in self._held.items() if key != uid)
            free = max(getattr(self.budget, name) - sum(getattr(each, name) for each in others), 0)
            if wanted > max(free, getattr(self._held.get(uid), name, 0)):
                show = str if name == "cpus" else format_quantity
                lacks.append(f"{name} (needs {show(wanted)}, has {show(free)} free)")
        if lacks:
            self._waiting[uid] = on_room
            raise Problem(NO_ROOM, f"the box's node lacks {' and '.join(lacks)}", stalled=False)
        self._held[uid] = shape
        self._recall_loans()

    def hold(self, uid: str, shape: Shape | None) -> None:
        """Note what a box has in fact, whether or not it fits."""
        before = self._held.pop(uid, None)
        if shape:
            self._held[uid] = shape
        if shape != before:
            self._recall_loans()
        if before and before != shape:
            self._wake_all()

    def lend(self, key: str, shape: Shape, on_recall: Callable[[], None], on_room: Callable[[], None]) -> bool:
        """Room for a spare, which is recalled as soon as a box needs it. Says whether there was any."""
        if self._overflows(shape):
            self._borrowers.add(on_room)
            return False
        self._loans[key] = shape, on_recall
        return True

    def is_lent(self, key: str) -> bool:
        return key in self._loans

    def repay(self, key: str) -> None:
        if self._loans.pop(key, None):
            self._wake_borrowers()

    def _overflows(self, *more: Shape) -> bool:
        shapes = [*self._held.values(), *(shape for shape, _ in self._loans.values()), *more]
        return any(sum(getattr(each, name) for each in shapes) > getattr(self.budget, name) for name in _RESOURCES)

    def _recall_loans(self) -> None:
        while self._loans and self._overflows():
            _, (_, recall) = self._loans.popitem()
            recall()
            self._wake_borrowers()  # A large spare may leave room for a small one.

    def _wake_all(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for wake in waiting.values():
            wake()
        self._wake_borrowers()

    def _wake_borrowers(self) -> None:
        while self._borrowers:
            self._borrowers.pop()()
