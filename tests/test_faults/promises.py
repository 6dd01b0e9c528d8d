"""What clients have been told. A call that failed may or may not have taken effect, and promises nothing."""

import copy
from dataclasses import dataclass, field


@dataclass
class Contents:
    """Of a box, a Snapshot or a Volume."""

    files: dict = field(default_factory=dict)  # Each path's MD5.
    runs: set = field(default_factory=set)  # The execs that have said that they ran.
    memory: str | None = None  # What a file in RAM holds, unless the memory may have been lost.
    volumes: dict = field(default_factory=dict)  # Each mount path's Volume.

    def copy(self, *, memory=True):
        made = copy.deepcopy(self)
        made.memory = made.memory if memory else None
        return made


@dataclass
class Promises:
    """Each object is by its name, and belongs to one user."""

    boxes: dict = field(default_factory=dict)
    snapshots: dict = field(default_factory=dict)
    volumes: dict = field(default_factory=dict)
    deleted: set = field(default_factory=set)  # Each a plural and a name.
    doubted: set = field(default_factory=set)  # The same, of those whose creation failed.

    def of(self, plural):
        return getattr(self, plural)
