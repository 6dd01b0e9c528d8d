"""Takes the Snapshots that the operator gave to this node, keeps them, and removes those that are deleted."""

import asyncio
import logging
import shutil
from pathlib import Path
from typing import NoReturn

from boxwright.aio.waiting import in_thread
from boxwright.crds.origin import Identity
from boxwright.crds.resource import READY, Condition, now, ready, settle, stalled
from boxwright.crds.snapshot import Snapshot, SnapshotStatus
from boxwright.crds.storage import NO_ROOM, NODE_BACK, in_bucket
from boxwright.crds.units import approximate_quantity
from boxwright.kube import Changed, Cluster, Events, ReconcileQueue, Synced, watch
from boxwright.linux.files import fsync_path
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.boxes.room import Room
from boxwright.node.bucket.fetched import Fetched
from boxwright.node.bucket.publication import Publication
from boxwright.node.bucket.transfers import Bucket, Holder
from boxwright.node.saves import CopyBox, Save, SaveError, empty_folder
from boxwright.node.saves.packing import Parcel
from boxwright.node.saves.save import CHECKSUMS

_MANAGER = "boxwright-node"
_SOONEST_RETRY, _LONGEST_RETRY = 1.0, 60.0
_AT_ONCE = 8
_ONLY_VERSION = "0" * 16

logger = logging.getLogger(__name__)


class Snapshots:
    """A snapshot's folder gets its name only once all of it is durable, and only then is it reported."""

    def __init__(
        self, node: str, state: Path, cluster: Cluster, events: Events, bucket: Bucket, room: Room, copy_box: CopyBox
    ) -> None:
        self.node = node
        self.room = room
        self._folder = state / "snapshots"
        self._cluster = cluster
        self._events = events
        self._copy_box = copy_box
        self._bucket = bucket
        self._fetched = Fetched(state, cluster, bucket)
        self._publications: dict[str, Publication] = {}
        self._wanted: dict[str, Snapshot] = {}
        self._queue: ReconcileQueue[str] = ReconcileQueue(self._reconcile, concurrency=_AT_ONCE)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        fsync_path(state)
        for unfinished in self._folder.glob(".*"):
            shutil.rmtree(unfinished)

    async def open(self, asker: Holder, snapshot: Identity) -> Save:
        """From the bucket if the node's own is missing or damaged. Raises what `explain` can explain."""
        if (folder := self._folder / snapshot.uid).exists():
            own = self._wanted.get(snapshot.uid)
            publication = self._publications.get(snapshot.uid)
            if not ((own and in_bucket(own.status.storage)) or (publication and publication.is_public)):
                return await asyncio.to_thread(Save.open, folder)
            try:
                return await asyncio.to_thread(Save.open_whole, folder)
            except SaveError as error:
                logger.warning("Taking the snapshot %s from the bucket, since here %s", snapshot.name, error)
        return await self._fetched.open(asker, snapshot)

    async def own(self, uid: str) -> tuple[Snapshot, Save]:
        if not (snapshot := self._wanted.get(uid)):
            raise Problem("SnapshotGone", "the snapshot is not on this node")
        return snapshot, await self.open(snapshot, Identity(name=snapshot.name, uid=uid))

    def upload_folder(self, namespace: str, id: str) -> Path:
        """Where an imported file waits for its Snapshot."""
        return self._folder / f".{namespace}.{id}"

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            async for event in watch(self._cluster, Snapshot, fields={"status.nodeName": self.node}):
                if isinstance(event, Synced):
                    for uid in {path.name for path in self._folder.glob("[!.]*")} - set(event.unreadable):
                        self._queue.add(uid)
                    continue
                snapshot = event.obj
                is_new = snapshot.uid not in self._wanted
                if is_wanted := isinstance(event, Changed) and not snapshot.deleting:
                    self._wanted[snapshot.uid] = snapshot
                else:
                    self._wanted.pop(snapshot.uid, None)
                if is_new or not is_wanted or snapshot.status.reason == NODE_BACK:
                    self._queue.add(snapshot.uid)
        raise AssertionError("a watch never ends")

    async def _reconcile(self, uid: str) -> float | None:
        folder = self._folder / uid
        if publication := self._publications.pop(uid, None):
            await publication.close()
        if not (snapshot := self._wanted.get(uid)):
            if folder.exists():
                await in_thread(shutil.rmtree, folder.rename(self._folder / f".{uid}"))
            return None
        if in_bucket(snapshot.status.storage):  # It may be from a node that was lost, and is fetched when wanted.
            await self._report_taken(snapshot, _ours(snapshot.status))
            return None
        try:
            if not folder.exists():
                await self._take(snapshot, folder)
            if not snapshot.status.holds(READY):  # Also if an earlier try got as far as the name.
                await in_thread(fsync_path, self._folder)
            save = await asyncio.to_thread(Save.open, folder)
        except Exception as error:
            problem = explain(error)
            await self._report(snapshot, _ours(snapshot.status), stalled(problem.reason, problem.message))
            is_final = isinstance(error, SaveError) or problem.reason in ("BoxGone", "SnapshotLost", "SourceChanged")
            return None if is_final else _pause_for(snapshot)
        memory = save.manifest.memory
        status = SnapshotStatus(
            taken_at=save.manifest.taken_at,
            memory=memory.needs if memory else None,
            size=snapshot.status.size or approximate_quantity(save.own_bytes()),
        )
        await self._report_taken(snapshot, status)

        async def pack() -> tuple[Parcel, None]:
            return await asyncio.to_thread(Parcel.of_save, save), None

        self._publications[uid] = Publication(self._cluster, self._bucket, snapshot)
        await self._publications[uid].offer(_ONLY_VERSION, pack)
        return None

    async def _take(self, snapshot: Snapshot, folder: Path) -> None:
        if snapshot.status.taken_at:  # Taking it again would give another moment under the same name.
            raise Problem("SnapshotLost", "the node no longer has this snapshot")
        if upload := snapshot.spec.upload:
            if not ((waiting := self.upload_folder(snapshot.namespace, upload.id)) / CHECKSUMS).exists():
                raise Problem("SnapshotLost", "the node does not have the file; import it again")
            waiting.rename(folder)
        else:
            if not self.room.free_disk():  # Or each try would hold the box up for nothing.
                raise Problem(NO_ROOM, "the node's budget has no disk left")
            async with empty_folder(self._folder / f".{snapshot.uid}") as draft:
                box = snapshot.status.box_uid or ""
                save = await self._copy_box(box, draft, memory=snapshot.spec.memory, flush=True)
                if not save.manifest.is_of(snapshot.status.image):
                    raise Problem("SourceChanged", "the box moved to another image before it could be saved")
                await in_thread(save.seal)
                self.room.keep(save.own_bytes())
                draft.rename(folder)

    async def _report_taken(self, snapshot: Snapshot, status: SnapshotStatus) -> None:
        content = "memory, processes and disk" if status.memory else "disk"
        await self._report(snapshot, status, ready("Taken", f"holds the box's {content}"))

    async def _report(self, snapshot: Snapshot, status: SnapshotStatus, conditions: list[Condition]) -> None:
        generation, before = snapshot.metadata.generation, snapshot.status.condition(READY)
        conditions = settle(conditions, snapshot.status.conditions, generation)
        status = status.replace(observed_generation=generation, conditions=conditions)
        if status != _ours(snapshot.status):
            await self._cluster.apply_status(snapshot, status, manager=_MANAGER)
            if not before or before.reason != conditions[0].reason:
                post = self._events.normal if conditions[0].holds else self._events.warning
                post(snapshot, conditions[0].reason, conditions[0].message)


def _pause_for(snapshot: Snapshot) -> float:
    """Most causes pass in a moment, but each try may hold the box up. So the pauses grow with the Snapshot's age."""
    age = (now() - (snapshot.metadata.creation_timestamp or now())).total_seconds()
    return min(max(age, _SOONEST_RETRY), _LONGEST_RETRY)


def _ours(status: SnapshotStatus) -> SnapshotStatus:
    return status.replace(box_uid=None, node_name=None, image=None, inherited=None, storage=None)
