"""Running another program to its end."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping
from pathlib import Path

STDERR_KEPT = 8192


class ProgramError(Exception):
    """A program failed. `status` is its exit code, or the negated signal that ended it."""

    def __init__(self, program: str, status: int, stderr: str) -> None:
        ending = f"exited with code {status}" if status > 0 else f"was ended by signal {-status}"
        super().__init__(f"{program} {ending}: {stderr}" if stderr else f"{program} {ending}")
        self.status = status
        self.stderr = stderr


async def run_program(
    *command: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> bytes:
    """Return what the command printed, or raise ProgramError with the end of its stderr.

    Cancelling, as `asyncio.timeout` does, kills its process group and waits for the program to be gone.
    """
    process = await asyncio.create_subprocess_exec(
        *map(str, command),
        stdin=asyncio.subprocess.PIPE if stdin else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=env,
        cwd=cwd,
        start_new_session=True,
    )
    assert process.stdout
    assert process.stderr
    if process.stdin:
        process.stdin.write(stdin)
        process.stdin.close()
    outcome = asyncio.gather(process.stdout.read(), _read_tail(process.stderr), process.wait())
    try:
        stdout, stderr, status = await asyncio.shield(outcome)
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await outcome  # The pipes close when the last of the group has gone.
        raise
    if status != 0:
        raise ProgramError(Path(command[0]).name, status, stderr.decode(errors="replace").strip())
    return stdout


async def _read_tail(stream: asyncio.StreamReader) -> bytes:
    tail = b""
    while chunk := await stream.read(65536):
        tail = (tail + chunk)[-STDERR_KEPT:]
    return tail
