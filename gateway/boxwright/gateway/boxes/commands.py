"""Commands in a guest: describing them, and finding places in their output."""

import secrets
from collections import deque
from contextlib import aclosing

from boxwright.api.executions import MAIN, Exec, ExecutionInfo
from boxwright.api.prompts import recognise
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.failures import text
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk

SHELL = "/bin/sh"

_LONGEST_LOG = 32 << 20  # Far more than an honest guest holds.
_LONGEST_MILLISECONDS = 2**53


def start_of(wanted: Exec) -> messages.Start:
    return messages.Start(
        id=wanted.execution_id or secrets.token_hex(12),
        argv=[SHELL, "-c", wanted.command, "sh", *wanted.args] if wanted.shell else [wanted.command, *wanted.args],
        env=wanted.env,
        user=wanted.user or None,
        working_dir=wanted.working_dir,
        timeout=wanted.timeout_seconds,
        stuck_after=wanted.stuck_after_seconds,
        stdin=wanted.stdin,
        terminal=messages.Terminal(columns=wanted.cols, rows=wanted.rows) if wanted.tty else None,
        reader=wanted.reader or "",
        resent_after=wanted.resent_after,
    )


def describe(process: messages.ProcessInfo) -> ExecutionInfo:
    ending, prompt = process.exit, process.prompt
    signal = ending.signal if ending else None
    return ExecutionInfo(
        execution_id=text(process.id),
        argv=[text(argument) for argument in process.argv[:16]],
        status=(
            "running"
            if not (process.finished and ending)
            else "timed_out"
            if ending.timed_out
            else "killed"
            if signal
            else "completed"
        ),
        exit_code=128 + signal if signal else ending.code if ending else None,
        signal=signal,
        started_at=_milliseconds(process.started),
        duration_ms=_milliseconds(ending.time - process.started) if ending else None,
        tty=process.terminal,
        is_main_session=process.id == MAIN,
        restarts=process.restarts,
        output_size=process.output_size,
        stuck=bool(ending and ending.stuck),
        prompt=recognise(text(prompt.output[-messages.PROMPT_SIZE :]), hidden=prompt.hidden) if prompt else None,
    )


async def find(guest: Guest, execution: str, *, prompts: bool = False) -> messages.ProcessInfo:
    return (await guest.call(messages.Wait(id=execution, after=-1, prompts=prompts))).process


async def tail_offset(guest: Guest, execution: str, lines: int) -> int:
    """Where the last lines of the output so far begin, or else the oldest output that is held."""
    end = (await find(guest, execution)).output_size
    starts = deque([0], maxlen=lines + 1)
    offset = scanned = 0
    while lines and offset < end:
        window_start = offset
        async with aclosing(guest.batches(messages.Read(id=execution, offset=offset, follow=False))) as batches:
            async for batch in batches:
                for item in batch:
                    if isinstance(item, messages.Gap):
                        offset += item.size
                        starts.clear()
                        starts.append(offset)
                    elif isinstance(item, Chunk):
                        starts.extend(offset + each for each in _line_ends(bytes(item.data), lines + 1))
                        offset, scanned = offset + len(item.data), scanned + len(item.data)
                if scanned > _LONGEST_LOG:
                    raise guest.fault("its log has no end")
        if offset <= window_start:
            raise guest.fault("its log is shorter than it says")
    if starts[-1] == offset:  # A last line end starts no line.
        starts.pop()
    return starts[-min(lines, len(starts))] if lines and starts else max(offset, end)


def _line_ends(data: bytes, most: int) -> list[int]:
    ends: list[int] = []
    position = len(data)
    while len(ends) < most and (position := data.rfind(b"\n", 0, position)) >= 0:
        ends.append(position + 1)
    return ends[::-1]


def _milliseconds(seconds: float) -> int:
    return int(max(0, min(seconds * 1000, _LONGEST_MILLISECONDS)))
