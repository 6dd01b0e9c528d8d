"""The same work through other products' clients and through our SDK, in turns, on the `base` preset."""

import asyncio
import base64
import json
import os
import shlex
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import boxlite
import httpx2
import mcp
from anyio.from_thread import start_blocking_portal
from e2b import Sandbox
from mcp.client.streamable_http import streamable_http_client

from benchmarks.contenders.boxwright import DEADLINE_SECONDS, Boxwright
from benchmarks.timing import PAUSE_SECONDS, expect
from benchmarks.traffic import BULK_BYTES, BULK_ROUNDS, ROUND_TRIPS
from boxwright.sdk import Client

LOGIN_SHELL, PLAIN_SHELL = ["/bin/bash", "-l", "-c"], ["/bin/sh", "-c"]

T = TypeVar("T")
Samples = dict[str, dict[str, list[float]]]


class ThroughE2b:
    name = "E2B client"

    def __init__(self, _: Client) -> None:
        self._sandbox = Sandbox.create(timeout=24 * 3600, request_timeout=DEADLINE_SECONDS)
        self.write, self.remove = self._sandbox.files.write, self._sandbox.kill

    def run(self, shell: list[str], command: str) -> str:
        return self._sandbox.commands.run(command, shell=shell, timeout=DEADLINE_SECONDS).stdout

    def read(self, path: str) -> bytes:
        return self._sandbox.files.read(path, "bytes")


class ThroughBoxLite:
    """It copies only files, so its times include a local one."""

    name = "BoxLite client"

    def __init__(self, _: Client) -> None:
        self._loop, self._folder = asyncio.Runner(), tempfile.TemporaryDirectory()
        self._file = Path(self._folder.name, "data")
        self._runtime = boxlite.Boxlite.rest(boxlite.BoxliteRestOptions.from_env())
        self._box = boxlite.SimpleBox("base", runtime=self._runtime, user="user", working_dir="/home/user", auto_stop=0)
        self._loop.run(self._box.start())

    def run(self, shell: list[str], command: str) -> str:
        return str(self._loop.run(self._box.exec(*shell, command)).stdout)

    def write(self, path: str, content: bytes) -> None:
        self._file.write_bytes(content)
        self._loop.run(self._box.copy_in(str(self._file), path))

    def read(self, path: str) -> bytes:
        self._file.unlink()
        self._loop.run(self._box.copy_out(path, str(self._file)))
        return self._file.read_bytes()

    def remove(self) -> None:
        async def remove() -> None:
            await self._runtime.remove(self._box.id, force=True)

        with self._loop, self._folder:
            self._loop.run(remove())


class ThroughMcp:
    """At the gateway. Its results are cut to suit a model, so it takes no part in the rows for large data."""

    name = "MCP client"

    def __init__(self, client: Client) -> None:
        self._cleanup = ExitStack()
        self._portal = self._cleanup.enter_context(start_blocking_portal())
        policy = {"max_boxes": 1000, "spec": json.dumps({"user": "user", "workingDir": "/home/user"})}
        url = f"{client.settings.url}/v1/{client.namespace()}/mcp?{urlencode(policy)}"
        headers = {"Authorization": f"Bearer {client.settings.api_key}"}
        http = self._enter(httpx2.AsyncClient(headers=headers, timeout=DEADLINE_SECONDS))
        self._mcp = self._enter(mcp.Client(streamable_http_client(url, http_client=http)))
        self._box = json.loads(self._call("create_box"))["box"]

    def run(self, shell: list[str], command: str) -> str:
        script = command if shell == PLAIN_SHELL else f"exec {shlex.join([*shell, command])}"
        return self._call("exec", box=self._box, command=script, wait=3600).rpartition("[Exit code 0")[0]

    def write(self, path: str, content: bytes) -> None:
        self._call("write_file", box=self._box, path=path, content=content.decode())

    def read(self, path: str) -> bytes:
        return self._call("read_file", box=self._box, path=path).encode()

    def remove(self) -> None:
        with self._cleanup:
            self._call("delete_box", box=self._box)

    def _enter(self, manager: AbstractAsyncContextManager[T]) -> T:
        return self._cleanup.enter_context(self._portal.wrap_async_context_manager(manager))

    def _call(self, tool: str, **arguments: object) -> str:
        result = self._portal.call(self._mcp.call_tool, tool, arguments)
        if result.is_error:
            raise RuntimeError(result.content[0].text)
        return str(result.content[0].text)


class ThroughSdk:
    name = Boxwright.name

    def __init__(self, client: Client) -> None:
        self._box = client.boxes.create(user="user", working_dir="/home/user", idle_timeout=None, wait=DEADLINE_SECONDS)
        self.write, self.read, self.remove = self._box.files.write, self._box.files.read, self._box.delete

    def run(self, shell: list[str], command: str) -> str:
        return self._box.exec([*shell, command]).stdout


Through = ThroughE2b | ThroughBoxLite | ThroughMcp | ThroughSdk


async def measure_clients(scratch: Path, layout: Path, count: int) -> tuple[Samples, dict[str, str]]:
    """Samples by row and then by client, and the clients' versions."""
    print("Measuring other products' clients", flush=True)
    ours = Boxwright(scratch / "clients", layout)
    ours.has_usual_presets = True
    try:
        await ours.start()
        os.environ.update(
            {name: value for name, value in ours.variables.items() if name.startswith(("E2B_", "BOXLITE_"))}
        )
        await ours.remove((await ours.create_and_run("bench-first", ["/bin/true"]))[0])
        versions = {ours.name: ours.version(), ThroughE2b.name: version("e2b"), ThroughBoxLite.name: version("boxlite")}
        versions[ThroughMcp.name] = version("mcp")
        return await asyncio.to_thread(_compare, ours.client, count), versions
    finally:
        await ours.stop()


def _compare(client: Client, count: int) -> Samples:
    """The first sample of each row is a warm-up."""
    samples: Samples = defaultdict(lambda: defaultdict(list))

    def timed(row: str, name: str, call: Callable[..., T], *arguments: object) -> T:
        started = time.perf_counter()
        result = call(*arguments)
        samples[f"Clients: {row}, ms"][name].append((time.perf_counter() - started) * 1000)
        return result

    def create_and_run(kind: type[Through]) -> Through:
        box = kind(client)
        expect(box.run(LOGIN_SHELL, "echo first"), "first\n", f"{kind.name}'s first output")
        return box

    kinds: list[type[Through]] = [ThroughE2b, ThroughBoxLite, ThroughMcp, ThroughSdk]
    boxes = []
    for kind in kinds * (1 + count):
        boxes.append(timed("create to first command", kind.name, create_and_run, kind))
        time.sleep(PAUSE_SECONDS)
    for box in boxes[: len(kinds)] * (1 + ROUND_TRIPS):
        timed("command in a login shell", box.name, box.run, LOGIN_SHELL, "true")
        timed("command in sh", box.name, box.run, PLAIN_SHELL, "true")
    for size, label, rounds in ((1000, "1 KB", ROUND_TRIPS), (BULK_BYTES, "8 MB", BULK_ROUNDS)):
        for box in boxes[: len(kinds)] * (1 + rounds):
            if size == BULK_BYTES and isinstance(box, ThroughMcp):
                continue
            content = base64.encodebytes(os.urandom(size))[:size]
            timed(f"{label} file in", box.name, box.write, "data", content)
            expect(timed(f"{label} file out", box.name, box.read, "data"), content, f"{box.name}'s copy")
            if size == BULK_BYTES:
                output = timed(f"{label} of stdout", box.name, box.run, PLAIN_SHELL, "cat data")
                expect(output.encode(), content, f"{box.name}'s output")
    for box in boxes:
        box.remove()
    return {row: {name: values[1:] for name, values in by_client.items()} for row, by_client in samples.items()}
