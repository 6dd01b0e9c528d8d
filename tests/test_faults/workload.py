"""Users of the cluster, each of whom takes one random step after another and notes what was acknowledged."""

import hashlib
import io
import itertools
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from boxwright.sdk.errors import BoxwrightError
from tests.support.boxes import sh
from tests.test_faults.promises import Contents

RUNS, MEMORY = "/runs", "/dev/shm/memory"

_MOST_BOXES, _MOST_SNAPSHOTS, _MOST_FILES = 3, 2, 40


def counted(token):
    """It syncs only its own file, so it hides no write that was not synced. The sleep gives a fault time to strike."""
    return f"echo {token} >>{RUNS} && sync {RUNS} && sleep 0.1 && echo {token}"


class User:
    """Has boxes and snapshots. A step that raises is the user's last until the cluster has been checked."""

    def __init__(self, name, rig, promises, chance):
        self.done = Counter()
        self._rig = rig
        self._client = rig.client
        self._promises = promises
        self._chance = chance
        self._names = (f"{name}-{number}" for number in itertools.count())
        self._prefix = f"{name}-"

    def step(self):
        name = self._chance.choice(self._own("boxes") or [None])
        box = self._client.boxes.get(name) if name else None
        if box and box.info.status == "failed":  # A start would hide its death from the checks.
            raise BoxwrightError(f"{name} has died", operation="step", code="box_failed")
        steps, weights = zip(*self._steps(box).items(), strict=True)
        (step,) = self._chance.choices(steps, weights)
        step(box)
        self.done[step.__name__] += 1

    def _steps(self, box):
        has_room, snapshots = len(self._own("boxes")) < _MOST_BOXES, self._own("snapshots")
        steps = {self.create: 2 * has_room, self.restore: 2 * (has_room and bool(snapshots))}
        if box:
            steps |= self._steps_in(box) | {self.delete_snapshot: len(snapshots) / 2}
            steps[self.snapshot] = 2 * (len(snapshots) < _MOST_SNAPSHOTS)
            steps[self.fork] = 2 * (has_room and box.info.status == "running")
        return steps

    def _steps_in(self, box):
        if box.info.status != "running":
            return {self.start: 8, self.delete: 1}
        execs = (self.exec, self.exec_with_stdin, self.exec_on_a_terminal, self.exec_in_background, self.exec_by_spec)
        has_room = len(self._promises.boxes[box.name].files) < _MOST_FILES
        files = {self.write: 3 * has_room, self.upload: has_room}
        return dict.fromkeys(execs, 1) | files | {self.pause: 1.5, self.stop: 0.5, self.delete: 1.5}

    def create(self, _, volumes=None):
        first = next(self._names)
        with self._creating("boxes", Contents(volumes=volumes or {})) as name:
            self._client.boxes.create(name, idle_timeout=None, execs=[sh(first, counted(first))], volumes=volumes)

    def restore(self, _):
        snapshot = self._chance.choice(self._own("snapshots"))
        with self._creating("boxes", self._promises.snapshots[snapshot].copy()) as name:
            self._client.boxes.create(name, snapshot=snapshot, idle_timeout=None)

    def fork(self, box):
        with self._creating("boxes", self._promises.boxes[box.name].copy()) as name:
            box.fork([name])

    def snapshot(self, box):
        memory = self._chance.random() < 0.7
        with self._creating("snapshots", self._promises.boxes[box.name].copy(memory=memory)) as name:
            if box.snapshot(name, memory=memory).memory != memory:  # Only the checks know if the box may have died.
                raise BoxwrightError(f"{name} has no memory", operation="step", code="box_failed")

    def pause(self, box):
        self._mark_memory(box)
        box.pause()

    def stop(self, box):
        self._promises.boxes[box.name].memory = None
        box.stop()

    def start(self, box):
        box.start()

    def delete(self, box):
        with self._deleting("boxes", box.name):
            box.delete(wait=self._chance.choice([0, self._rig.patience]))

    def delete_snapshot(self, _):
        with self._deleting("snapshots", name := self._chance.choice(self._own("snapshots"))):
            self._client.snapshots.delete(name)

    def exec(self, box):
        self._mark_memory(box)
        self._run(box, box.exec)

    def exec_with_stdin(self, box):
        self._run(box, lambda script: box.exec(["sh"], stdin=script))

    def exec_on_a_terminal(self, box):
        self._run(box, lambda script: box.exec(script, tty=True))

    def exec_in_background(self, box):
        self._run(box, lambda script: box.attach(box.exec(script, background=True).id).wait())

    def exec_by_spec(self, box):
        """The checks take its result from the status."""
        token = next(self._names)
        box.update(execs=[*box.info.spec.execs, sh(token, counted(token))])

    def write(self, box):
        self._write(box.files, "/files", self._promises.boxes[box.name])

    def upload(self, box):
        name, content = next(self._names), self._content()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, name).write_bytes(content)
            box.files.upload(folder, "/files", include_parent=False)
        self._promises.boxes[box.name].files[f"/files/{name}"] = hashlib.md5(content).hexdigest()

    def _write(self, files, folder, contents, mounted_at=""):
        path, content = f"{folder}/{next(self._names)}", self._content()
        files.write(mounted_at + path, self._chance.choice([content, io.BytesIO(content)]))
        contents.files[path] = hashlib.md5(content).hexdigest()

    def _content(self):
        return self._chance.randbytes(self._chance.choice([1, 1000, 5000, 200_000]))

    def _run(self, box, run):
        result = run(counted(token := next(self._names))).check()
        assert result.stdout.split() == [token], result
        self._promises.boxes[box.name].runs.add(token)

    def _mark_memory(self, box):
        if not (contents := self._promises.boxes[box.name]).memory:
            box.files.write(MEMORY, mark := next(self._names))
            contents.memory = mark

    def _own(self, plural):
        return [name for name in list(self._promises.of(plural)) if name.startswith(self._prefix)]

    @contextmanager
    def _creating(self, plural, contents):
        name = next(self._names)
        self._promises.of(plural)[name] = contents
        self._promises.doubted.add((plural, name))
        yield name
        self._promises.doubted.remove((plural, name))

    @contextmanager
    def _deleting(self, plural, name):
        del self._promises.of(plural)[name]
        self._promises.deleted.add((plural, name))
        yield


class VolumeUser(User):
    """Has one box at a time, on a disk and a directory that outlive it."""

    def _steps(self, box):
        volumes = self._own("volumes")
        if not box:
            if len(volumes) < 2:
                return {self.create_volume: 1}
            return {self.create_on_volumes: 2, self.delete_volume: 1}
        steps = self._steps_in(box)
        return steps | {self.write_to_volume: 8} if box.info.status == "running" else steps

    def create_volume(self, _):
        kind = "directory" if self._volume("disk") else "disk"
        with self._creating("volumes", Contents()) as name:
            spec = {"disk": "64Mi"} if kind == "disk" else {}
            self._client.volumes.create(name, reclaim_policy="Delete", **spec)

    def delete_volume(self, _):
        with self._deleting("volumes", name := self._chance.choice(self._own("volumes"))):
            self._client.volumes.get(name).delete(wait=0)

    def create_on_volumes(self, _):
        self.create(None, {f"/{kind}": self._volume(kind) for kind in ("disk", "directory")})

    def write_to_volume(self, box):
        path, volume = self._chance.choice(sorted(self._promises.boxes[box.name].volumes.items()))
        self._write(box.files, "/files", self._promises.volumes[volume], mounted_at=path)

    def _volume(self, kind):
        return next((name for name in self._own("volumes") if self._client.volumes.get(name).info.type == kind), None)
