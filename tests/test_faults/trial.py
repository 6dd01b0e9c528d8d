"""Runs the workload, strikes it, and checks what is left."""

import hashlib
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from boxwright.sdk.errors import BoxwrightError
from tests.support.boxes import condition
from tests.test_faults import invariants
from tests.test_faults.faults import FAULTS
from tests.test_faults.invariants import PLURALS
from tests.test_faults.promises import Promises
from tests.test_faults.workload import User, VolumeUser


class Trial:
    """The seed fixes the faults, their delays and each user's dice. How the users interleave is up to the machine."""

    def __init__(self, rig, census, seed):
        self.promises = Promises()
        self.errors = Counter()
        self._rig = rig
        self._census = census
        self._chance = random.Random(f"{seed} faults")
        self._may_die = 0
        kinds = {"ann": User, "ben": User, "val": VolumeUser}
        self.users = [kind(name, rig, self.promises, random.Random(f"{seed} {name}")) for name, kind in kinds.items()]

    def schedule(self, count, kinds):
        """Every kind comes once before any comes again."""
        rounds = (self._chance.sample(kinds, len(kinds)) for _ in range(0, count, len(kinds)))
        return [kind for each in rounds for kind in each][:count]

    def warm_up(self, steps):
        """With no fault, no step may fail."""
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda user: [user.step() for _ in range(steps)], self.users))
        self.check()

    def strike(self, kind):
        over, threads = threading.Event(), ThreadPoolExecutor()
        working = [threads.submit(self._work, user, over) for user in self.users]
        try:
            time.sleep(self._chance.uniform(0.1, 1))
            FAULTS[kind](self._rig, random.Random(self._chance.random()))
        finally:
            over.set()
            threads.shutdown(wait=False)
        for each in working:
            each.result(self._rig.patience)
        self._may_die = int(kind == "vmm")
        self.check()

    def check(self):
        rig, promises = self._rig, self.promises
        rig.until(self._recover)
        rig.until(invariants.deletes_have_finished, rig, promises)
        promises.deleted.clear()
        rig.until(self._wait_for_gateway)
        invariants.nothing_is_lost(rig, promises)
        invariants.no_exec_ran_twice(rig, promises)
        rig.until(self._census.all)

    def finish(self):
        """Start all that rests, so that every promise is looked into, and then delete everything."""
        rig, promises = self._rig, self.promises
        for name in promises.boxes:
            rig.client.boxes.connect(name)
        for name, contents in promises.snapshots.items():
            promises.boxes[rig.client.boxes.create(snapshot=name).name] = contents
        mounted = {volume for contents in promises.boxes.values() for volume in contents.volumes.values()}
        for name in promises.volumes.keys() - mounted:
            files = rig.client.volumes.get(name).files
            for path, digest in promises.volumes[name].files.items():
                assert hashlib.md5(files.read(path)).hexdigest() == digest, f"{name} has lost {path}"
        self.check()
        clear(rig, self._census)

    def _work(self, user, over):
        try:
            while not over.is_set():
                user.step()
        except BoxwrightError as error:
            self.errors[f"{error.operation}: {error.code}"] += 1

    def _recover(self):
        """Do as an owner would: see what became of calls that failed, and restart a box whose VMM was killed."""
        rig, promises = self._rig, self.promises
        found = {plural: rig.all(plural) for plural in PLURALS}
        for plural, name in [*promises.doubted]:
            reason = condition(found[plural].get(name, {}).get("status", {})).get("reason")
            if name not in found[plural] or (self._may_die and reason == "ParentNotRunning"):
                promises.of(plural).pop(name)
                promises.doubted.remove((plural, name))
                promises.deleted.add((plural, name))
        for plural, name in promises.deleted:
            if name in found[plural] and "deletionTimestamp" not in found[plural][name]["metadata"]:
                rig.delete(plural, name)
        for name, box in found["boxes"].items():
            status = box.get("status", {})
            if status.get("phase") == "Failed" and status["observedGeneration"] == box["metadata"]["generation"]:
                self._revive(name, status)
        invariants.status_matches_reality(rig)
        for name, snapshot in rig.all("snapshots").items():
            if self._may_die and name in promises.snapshots and "memory" not in snapshot["status"]:
                promises.snapshots[name].memory = None
        promises.doubted.clear()

    def _revive(self, name, status):
        if self._may_die != 1:
            raise RuntimeError(f"{name} died, and nobody killed it: {status}")
        self._may_die += 1
        self._forget_memory_of(name)
        self._rig.patch("boxes", name, {"spec": {"restartToken": str(time.time_ns())}})

    def _forget_memory_of(self, name):
        """And of a fork that has yet to be taken from it."""
        for each, box in self._rig.all("boxes").items():
            is_due = ("boxes", each) in self.promises.doubted and box["spec"].get("forkRef", {}).get("name") == name
            if each in self.promises.boxes and (each == name or is_due):
                self.promises.boxes[each].memory = None

    def _wait_for_gateway(self):
        """Its view may be behind the API server's."""
        try:
            for name, box in self._rig.all("boxes").items():
                if box["status"]["phase"] == "Running":
                    assert self._rig.client.boxes.ref(name).exec(["hostname"]).stdout == f"{name}\n"
        except BoxwrightError as error:
            raise AssertionError(error) from None


def clear(rig, census):
    for plural in PLURALS:
        for name in rig.all(plural):
            rig.delete(plural, name)
    rig.until(invariants.deletes_have_finished, rig, Promises())
    rig.until(census.all)
