"""A cgroup for each command. Making and removing one is a large part of a quick command, so they are reused."""

import itertools

from boxwright.linux.cgroups import Cgroup

_MOST_SPARE = 8


class CommandGroups:
    def __init__(self, parent: Cgroup) -> None:
        self._parent = parent
        self._names = map(str, itertools.count())
        self._spare: list[Cgroup] = []

    def take(self) -> Cgroup:
        try:
            return self._spare.pop()
        except IndexError:
            return self._parent.child(next(self._names))

    def give_back(self, group: Cgroup) -> bool:
        """False, and the group stays the caller's, while it still holds a process."""
        # Some kernels kill whatever is spawned into a group that was once killed.
        if group.was_killed or len(self._spare) >= _MOST_SPARE or not group.is_empty():
            return group.remove()
        self._spare.append(group)
        return True
