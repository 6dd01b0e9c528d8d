"""Which boxes name which Volumes, and so which node each must be on. No I/O."""

from collections import defaultdict
from typing import NamedTuple

from boxwright.crds.box import Box
from boxwright.crds.broker import Refused
from boxwright.crds.resource import Key
from boxwright.crds.volume import Volume
from boxwright.crds.volume_settings import VolumeSettings
from boxwright.operator.boxes.ledger import Usage
from boxwright.operator.boxes.placement import Candidate
from boxwright.operator.boxes.sources import UnusableError
from boxwright.operator.view import View
from boxwright.operator.volumes.retention import Retention


class Needs(NamedTuple):
    """What a box's Volumes ask of its node."""

    node: str | None = None
    why: str = ""
    disk: int = 0  # For the disks that no node's budget counts yet.

    def narrow(self, candidates: list[Candidate]) -> list[Candidate]:
        """Raises UnusableError."""
        if self.node and not (candidates := [each for each in candidates if each.node.name == self.node]):
            raise UnusableError("VolumeOnOtherNode", f"{self.why} That node is gone, or the box is bound to another.")
        if self.disk:
            return [each._replace(used=each.used + Usage(disk=self.disk)) for each in candidates]
        return candidates


class Bindings:
    def __init__(self, view: View, retention: Retention, settings: VolumeSettings) -> None:
        self._view = view
        self._retention = retention
        self._settings = settings
        self._users: dict[Key, set[Key]] = defaultdict(set)
        self._promised: dict[str, str] = {}  # A node by a Volume's uid, until its status says so.
        view.boxes.subscribe(self._box_changed)
        view.volumes.subscribe(self._volume_changed)

    def users(self, volume: Key) -> list[Box]:
        return [box for key in sorted(self._users.get(volume, ())) if (box := self._view.boxes.get(key))]

    def node_of(self, volume: Volume) -> str | None:
        """Where it is, or is about to be."""
        if volume.spec.s3 or volume.status.node_name:
            return volume.status.node_name
        if retained := self._retention.find(volume):
            return retained.node
        placed = (box.status.node_name for box in self.users(volume.key) if box.status.node_name)
        return volume.spec.node_name or self._promised.get(volume.uid) or next(placed, None)

    def check(self, volume: Volume) -> None:
        """Raises `Refused` if no box may use it."""
        if volume.spec.host_path:
            self._settings.root_of(volume.spec.host_path, volume.namespace)

    def needs(self, box: Box) -> Needs:
        """Raises UnusableError."""
        needs = Needs()
        for volume in self._volumes_of(box):
            if volume.spec.disk and not (volume.status.node_name or self._retention.find(volume)):
                needs = needs._replace(disk=needs.disk + volume.spec.disk.bytes)
            if not (node := self.node_of(volume)):
                continue
            why = f"The Volume {volume.name} is on {node}."
            if needs.node not in (None, node):
                raise UnusableError("VolumesOnDifferentNodes", f"{needs.why} {why} No box can mount both.")
            needs = needs._replace(node=node, why=why)
        return needs

    def promise(self, box: Box, node: str) -> None:
        """So that two boxes that are placed at once choose the same node for a new Volume."""
        for volume in self._volumes_of(box):
            if not volume.status.node_name:
                self._promised.setdefault(volume.uid, node)

    def _volumes_of(self, box: Box) -> list[Volume]:
        volumes = []
        for key in volume_keys(box):
            if not (volume := self._view.volumes.get(key)) or volume.deleting:
                state = "is being deleted" if volume else "does not exist in this namespace"
                raise UnusableError("VolumeNotFound", f"The Volume {key.name} {state}.")
            try:
                self.check(volume)
            except Refused as refusal:
                raise UnusableError(refusal.reason, refusal.message) from None
            volumes.append(volume)
        return volumes

    def _box_changed(self, old: Box | None, new: Box | None) -> None:
        for key in volume_keys(old):
            assert old
            self._users[key].discard(old.key)
            if not self._users[key]:
                del self._users[key]
        for key in volume_keys(new):
            assert new
            self._users[key].add(new.key)

    def _volume_changed(self, old: Volume | None, new: Volume | None) -> None:
        if old and (not new or new.status.node_name):
            self._promised.pop(old.uid, None)


def volume_keys(box: Box | None) -> list[Key]:
    return [Key(box.namespace, mount.name) for mount in box.spec.volumes] if box else []
