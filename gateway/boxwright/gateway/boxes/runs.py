"""One-shot runs: a box for one program."""

import asyncio
import contextlib
import posixpath
from typing import Any

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.api.executions import Run, RunResult
from boxwright.api.languages import language_of
from boxwright.crds.resource import GROUP
from boxwright.gateway.access.authorization import Right, may_exec
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.commands import describe
from boxwright.gateway.boxes.guests import ANSWER_SECONDS, Guest
from boxwright.gateway.boxes.service import Boxes
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.errors import GuestError
from boxwright.protocol.frames import Kind

WORKSPACE = "/workspace"
RUN_LABEL = f"{GROUP}/run"

_NODE_IMAGE = "node:24-slim"
_INTERPRETERS = {
    "python": ["python3"],
    "bash": ["bash"],
    "javascript": ["node"],
    "typescript": ["node", "--experimental-transform-types", "--disable-warning=ExperimentalWarning"],
}
_ID = "run"


async def run_once(boxes: Boxes, caller: Caller, namespace: str, run: Run, wait: float) -> RunResult:
    entrypoint = _in_workspace(run.entrypoint)
    files = {_in_workspace(path): content for path, content in run.files.items()}
    if entrypoint not in files:
        raise ApiError(Reason.INVALID_ARGUMENT, f"the entrypoint {run.entrypoint!r} is not one of the files")
    language = run.language or language_of(entrypoint)
    if not (interpreter := run.interpreter or _INTERPRETERS.get(language or "")):
        raise ApiError(Reason.INVALID_ARGUMENT, f"name the language or the interpreter of {run.entrypoint!r}")
    start = messages.Start(
        id=_ID,
        argv=[*interpreter, entrypoint, *run.args],
        env=run.env,
        working_dir=WORKSPACE,
        timeout=run.timeout_seconds,
        stdin=bool(run.stdin),
        reader=_ID,
    )

    await caller.require(may_exec(namespace))
    remover = await caller.writer(Right("delete", "boxes", namespace))
    spec = _spec(run, files, language, lifetime=wait + run.timeout_seconds + ANSWER_SECONDS)
    box = await boxes.create(caller, namespace, {"generateName": "run-", "labels": {RUN_LABEL: "true"}}, spec, wait=0)
    try:
        await boxes.ready(box, wait)
        return await _execute(await boxes.guest(caller, namespace, box.name), start, run)
    except ApiError as error:
        error.box = None
        raise
    finally:
        await asyncio.shield(remover.delete(box))


def _in_workspace(path: str) -> str:
    full = posixpath.normpath(posixpath.join(WORKSPACE, path))
    if not full.startswith(f"{WORKSPACE}/"):
        raise ApiError(Reason.INVALID_ARGUMENT, f"{path!r} is not a file's path within {WORKSPACE}")
    return full


def _spec(run: Run, files: dict[str, str], language: str | None, lifetime: float) -> dict[str, Any]:
    if taken := sorted(run.spec.keys() & {"files", "lifecycle", "state"}):
        raise ApiError(Reason.INVALID_ARGUMENT, f"a run sets spec.{taken[0]} itself")
    spec = {
        "command": [],
        **run.spec,
        "files": [{"path": path, "content": content} for path, content in files.items()],
        "lifecycle": {"ttl": round(lifetime), "onExpiry": "Delete"},  # In case this gateway dies first.
    }
    if language in ("javascript", "typescript") and not spec.keys() & {"image", "imageRef", "snapshotRef", "forkRef"}:
        spec["image"] = _NODE_IMAGE
    if run.read_only:
        security = spec.get("security") or {}
        if not isinstance(security, dict):
            raise ApiError(Reason.INVALID_ARGUMENT, "spec.security must be an object")
        spec["security"] = security | {"readOnlyRootFilesystem": True}
    return spec


async def _execute(guest: Guest, start: messages.Start, run: Run) -> RunResult:
    await guest.call(start)
    seconds = run.timeout_seconds + ANSWER_SECONDS
    feeding = asyncio.create_task(_feed(guest, run.stdin.encode(), seconds))
    try:
        async with asyncio.timeout(seconds):
            return await _collect(guest)
    except TimeoutError:
        raise guest.fault("the program outlived its timeout") from None
    finally:
        feeding.cancel()


async def _feed(guest: Guest, stdin: bytes, seconds: float) -> None:
    with contextlib.suppress(GuestError, ApiError):  # A program need not read its input.
        if stdin:
            await guest.call(messages.WriteInput(id=_ID, close=True), stdin, seconds=seconds)


async def _collect(guest: Guest) -> RunResult:
    output = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}
    room, offset, progress = limits.RUN_OUTPUT_BYTES, 0, None
    while not (progress and progress.process.finished and offset >= progress.process.output_size):
        request = messages.Read(id=_ID, offset=offset, reader=_ID)
        async with contextlib.aclosing(guest.batches(request, patient=True)) as batches:
            async for batch in batches:
                for item in batch:
                    if isinstance(item, Chunk) and item.kind in output:
                        output[item.kind] += item.data[:room]
                        room = max(room - len(item.data), 0)
                    elif isinstance(item, messages.Progress):
                        progress, offset = item, item.offset
    ended = describe(progress.process)
    if ended.exit_code is None:
        raise guest.fault("the program ended with no exit code")
    return RunResult(
        stdout=output[Kind.STDOUT].decode(errors="replace"),
        stderr=output[Kind.STDERR].decode(errors="replace"),
        truncated=ended.output_size > limits.RUN_OUTPUT_BYTES - room,
        exit_code=ended.exit_code,
        signal=ended.signal,
        timed_out=ended.status == "timed_out",
        duration_ms=ended.duration_ms or 0,
    )
