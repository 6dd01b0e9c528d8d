import asyncio
import contextlib
from pathlib import Path

import pytest

from boxwright.aio.programs import STDERR_KEPT, ProgramError, run_program


async def test_large_input_comes_back_whole():
    data = bytes(range(256)) * 8192
    assert await run_program("cat", stdin=data) == data


async def test_failure_carries_the_code_and_the_end_of_stderr():
    with pytest.raises(ProgramError, match="sh exited with code 3") as caught:
        await run_program("sh", "-c", "seq 100000 >&2; exit 3")
    assert caught.value.stderr.endswith("100000")
    assert len(caught.value.stderr) <= STDERR_KEPT


async def test_cancelling_ends_the_children_too(tmp_path):
    note = tmp_path / "pid"
    task = asyncio.create_task(run_program("sh", "-c", "sleep 600 & echo $! > new; mv new pid; wait", cwd=tmp_path))
    while not note.exists():
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # Reaped already, or else a zombie.
        assert Path("/proc", note.read_text().strip(), "cmdline").read_bytes() == b""
