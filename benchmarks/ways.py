"""One adapter for each of our interfaces. Boxes go by the benchmark's names. A feature that one lacks has no method."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import mcp
from anyio.from_thread import start_blocking_portal
from e2b import Sandbox

from boxwright.crds.resource import API_VERSION
from boxwright.sdk import Client
from tests.support.whole_cluster import WholeCluster

PROGRAM = str(Path(sys.executable).with_name("boxwright"))
WAIT = 900


class Way:
    def __init__(self, cluster: WholeCluster, image: str, memory_mib: int, cleanup: ExitStack) -> None:
        self.cluster, self.image, self.memory_mib, self.cleanup = cluster, image, memory_mib, cleanup
        self.spec = {"imageRef": {"name": image}, "resources": {"memory": f"{memory_mib}Mi"}}
        self.handles: dict[str, object] = {}
        self.open()

    def open(self) -> None:
        """Connect, which is not timed."""


class Sdk(Way):
    name = "SDK"

    def open(self) -> None:
        self._boxes = self.cleanup.enter_context(Client()).boxes

    def create(self, box: str) -> None:
        self.handles[box] = self._boxes.create(box, wait=WAIT, **self.spec)

    def run(self, box: str, command: str) -> str:
        return self.handles[box].exec(command).stdout

    def write(self, box: str, path: str, text: str) -> None:
        self.handles[box].files.write(path, text)

    def read(self, box: str, path: str) -> str:
        return self.handles[box].files.read(path).decode()

    def snapshot(self, box: str, snapshot: str) -> None:
        self.handles[box].snapshot(snapshot)

    def restore(self, snapshot: str, box: str) -> None:
        self.handles[box] = self._boxes.create(box, snapshot_ref=snapshot)

    def fork(self, box: str, child: str) -> None:
        (self.handles[child],) = self.handles[box].fork([child])

    def pause(self, box: str) -> None:
        self.handles[box].pause()

    def resume(self, box: str) -> None:
        self.handles[box].resume()

    def delete(self, box: str) -> None:
        self.handles.pop(box).delete()


class Cli(Way):
    name = "CLI"

    def _call(self, *arguments: str, input: str = "") -> str:
        return subprocess.run([PROGRAM, *arguments], input=input, stdout=subprocess.PIPE, text=True, check=True).stdout

    def create(self, box: str) -> None:
        self._call("create", self.image, "--name", box, "--memory", f"{self.memory_mib}Mi")

    def run(self, box: str, command: str) -> str:
        return self._call("exec", box, "sh", "-c", command)

    def write(self, box: str, path: str, text: str) -> None:
        self._call("exec", box, "-i", "dd", f"of={path}", "status=none", input=text)

    def read(self, box: str, path: str) -> str:
        return self._call("exec", box, "cat", path)

    def snapshot(self, box: str, snapshot: str) -> None:
        self._call("snapshot", "create", box, snapshot)

    def restore(self, snapshot: str, box: str) -> None:
        self._call("create", "--snapshot", snapshot, "--name", box)

    def fork(self, box: str, child: str) -> None:
        self._call("fork", box, child)

    def pause(self, box: str) -> None:
        self._call("pause", box)

    def resume(self, box: str) -> None:
        self._call("resume", box)

    def delete(self, box: str) -> None:
        self._call("rm", box)


class Yaml(Way):
    """One kubectl to write, and one to wait."""

    name = "kubectl"
    _numbers = count()

    def _apply(self, kind: str, name: str, spec: dict[str, object]) -> None:
        manifest = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.cluster.kubectl("apply", "--filename=-", input=manifest)
        self._wait(f"{kind}/{name}", "condition=Ready")

    def _wait(self, target: str, until: str, *options: str) -> str:
        return self.cluster.kubectl("wait", target, f"--for={until}", f"--timeout={WAIT}s", *options).stdout

    def _set(self, box: str, until: str, **spec: object) -> str:
        self.cluster.kubectl("patch", "box", box, "--type=merge", "--patch", json.dumps({"spec": spec}))
        return self._wait(f"box/{box}", until, "--output=json")

    def create(self, box: str) -> None:
        self._apply("Box", box, self.spec)

    def run(self, box: str, command: str) -> str:
        execs = self.handles.setdefault(box, [])
        execs.append({"name": f"step-{next(self._numbers)}", "command": ["sh", "-c", command]})
        status = json.loads(self._set(box, "condition=ExecsFinished", execs=execs))["status"]
        return status["execs"][-1].get("stdout", "")

    def write(self, box: str, path: str, text: str) -> None:
        self._set(box, "condition=Ready", files=[{"path": path, "content": text}])

    def snapshot(self, box: str, snapshot: str) -> None:
        self._apply("Snapshot", snapshot, {"boxRef": {"name": box}})

    def restore(self, snapshot: str, box: str) -> None:
        self._apply("Box", box, {"snapshotRef": {"name": snapshot}})

    def fork(self, box: str, child: str) -> None:
        self._apply("Box", child, {"forkRef": {"name": box}})

    def pause(self, box: str) -> None:
        self._set(box, "condition=Ready", state="Paused")

    def resume(self, box: str) -> None:
        self._set(box, "condition=Ready", state="Running")

    def delete(self, box: str) -> None:
        self.cluster.kubectl("delete", "box", box)


class E2b(Way):
    name = "E2B client"

    def create(self, box: str) -> None:
        self.handles[box] = Sandbox.create(self.image, timeout=3600, memory_mb=self.memory_mib, request_timeout=WAIT)

    def run(self, box: str, command: str) -> str:
        return self.handles[box].commands.run(command, shell=["/bin/sh", "-c"]).stdout

    def write(self, box: str, path: str, text: str) -> None:
        self.handles[box].files.write(path, text)

    def read(self, box: str, path: str) -> str:
        return self.handles[box].files.read(path)

    def snapshot(self, box: str, snapshot: str) -> None:
        self.handles[box].create_snapshot(snapshot)

    def restore(self, snapshot: str, box: str) -> None:
        self.handles[box] = Sandbox.create(snapshot)

    def fork(self, box: str, child: str) -> None:
        (self.handles[child],) = self.handles[box].fork()

    def pause(self, box: str) -> None:
        self.handles[box].pause()

    def resume(self, box: str) -> None:
        self.handles[box].connect()

    def delete(self, box: str) -> None:
        self.handles.pop(box).kill()


class Mcp(Way):
    """`boxwright mcp`, over stdio."""

    name = "MCP client"

    def open(self) -> None:
        spec = self.cluster.home.root / "tools-spec.yaml"
        spec.write_text(json.dumps(self.spec))
        server = mcp.StdioServerParameters(command=PROGRAM, args=["mcp", "--spec", str(spec)], env=dict(os.environ))
        self._portal = self.cleanup.enter_context(start_blocking_portal())
        self._mcp = self.cleanup.enter_context(self._portal.wrap_async_context_manager(mcp.Client(server)))

    def _call(self, tool: str, **arguments: object) -> str:
        if "box" in arguments:
            arguments["box"] = self.handles.get(arguments["box"], arguments["box"])
        result = self._portal.call(self._mcp.call_tool, tool, arguments)
        if result.is_error:
            raise RuntimeError(result.content[0].text)
        return result.content[0].text

    def create(self, box: str) -> None:
        self._call("create_box", name=box)

    def run(self, box: str, command: str) -> str:
        return self._call("exec", box=box, command=command).rpartition("[Exit code 0")[0]

    def write(self, box: str, path: str, text: str) -> None:
        self._call("write_file", box=box, path=path, content=text)

    def read(self, box: str, path: str) -> str:
        return self._call("read_file", box=box, path=path)

    def snapshot(self, box: str, snapshot: str) -> None:
        self._call("create_snapshot", box=box, name=snapshot)

    def restore(self, snapshot: str, box: str) -> None:
        self._call("create_box", name=box, snapshot=snapshot)

    def fork(self, box: str, child: str) -> None:
        self.handles[child] = json.loads(self._call("fork_box", box=box))[0]["box"]

    def delete(self, box: str) -> None:
        self._call("delete_box", box=box)


@contextmanager
def all_ways(cluster: WholeCluster, image: str, memory_mib: int) -> Iterator[list[Way]]:
    with ExitStack() as cleanup:
        yield [kind(cluster, image, memory_mib, cleanup) for kind in (Sdk, Cli, Yaml, E2b, Mcp)]
