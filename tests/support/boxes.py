"""Boxes in a running cluster, driven through the API server as kubectl would."""

import itertools
import json
from pathlib import Path

from tests.support.waiting import eventually

_numbers = itertools.count()


def sh(name, script, **fields):
    """An entry of `spec.execs`."""
    return {"name": name, "command": ["sh", "-c", script], **fields}


class BoxHandle:
    def __init__(self, cluster, namespace, name=None, **spec):
        self.cluster = cluster
        self.namespace = namespace
        self.name = name or f"box-{next(_numbers)}"
        self.spec = {}
        self.uid = self.edit(**spec)["metadata"]["uid"]

    def edit(self, **changes):
        """Apply the spec with these fields replaced. None removes one."""
        self.spec = {key: value for key, value in (self.spec | changes).items() if value is not None}
        manifest = {"apiVersion": "boxwright.dev/v1alpha1", "kind": "Box", "metadata": {"name": self.name}}
        return self.cluster.apply(manifest | {"spec": self.spec}, self.namespace)

    def get(self):
        return self.cluster.get("boxes", self.name, self.namespace)

    def wait(self, type="Ready", *, reason=None):
        """Returns the status once the condition holds for the present spec, or Ready has that reason."""

        def reached():
            box = self.get()
            status, found = box["status"], condition(box["status"], type)
            assert status["observedGeneration"] == box["metadata"]["generation"], status
            assert found.get("reason") == reason if reason else found.get("status") == "True", status
            return status

        return eventually(reached)

    def result(self, name):
        return next(entry for entry in self.wait("ExecsFinished")["execs"] if entry["name"] == name)

    def append(self, script, **fields):
        name = f"step-{len(self.spec.get('execs', []))}"
        self.edit(execs=[*self.spec.get("execs", []), sh(name, script, **fields)])
        return name

    def output(self, script, **fields):
        """Append an exec, and return what it printed."""
        result = self.result(self.append(script, **fields))
        assert result.get("exitCode") == 0, result
        return result["stdout"].strip()

    def delete(self):
        self.cluster.api.http.delete(f"/apis/boxwright.dev/v1alpha1/namespaces/{self.namespace}/boxes/{self.name}")

    @property
    def node(self):
        return eventually(lambda: self.get()["status"].get("nodeName"))

    def vmm_pid(self):
        return vmm_pid(self.cluster.state_dir(self.node) / "boxes" / self.uid)


def jail_of(folder):
    """The user id of the VMM of the box that has this folder on its node."""
    record = folder / "record.json"
    return eventually(lambda: record.exists() and json.loads(record.read_text())["run"])["jail"]


def vmm_pid(folder):
    (pid,) = pids_of(jail_of(folder))
    return pid


def guest_memory_holds(pid, text):
    """`pid` is the VMM's."""
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        start, end = (int(edge, 16) for edge in next(x for x in maps if "/vm/memory" in x).split()[0].split("-"))
        for position in range(start, end, 16 << 20):
            memory.seek(position)
            if text in memory.read(min((16 << 20) + len(text), end - position)):
                return True
    return False


def condition(status, type="Ready"):
    return next((entry for entry in status.get("conditions", []) if entry["type"] == type), {})


def pids_of(uid):
    found = []
    for path in Path("/proc").glob("[0-9]*/status"):
        try:
            text = path.read_text()
        except OSError:
            continue
        if f"\nUid:\t{uid}\t" in text and "\nState:\tZ" not in text:
            found.append(int(path.parent.name))
    return found
