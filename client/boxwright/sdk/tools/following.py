"""Reads a command's output for a model, and tells it how the command stands and what it can do next."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from boxwright.sdk.aio.execution import AsyncExecution
from boxwright.sdk.errors import BoxwrightError
from boxwright.sdk.results import ExecResult, Output
from boxwright.sdk.tools.shortening import TEXT_LIMIT, Excerpt, decode_start, without_terminal_codes

_TIDYING_SECONDS = 10


async def follow(execution: AsyncExecution, seconds: float, *, kill_if_cancelled: bool = False) -> list[str]:
    excerpt = Excerpt(execution.offset)
    try:
        async with _reading(execution) as pieces, asyncio.timeout(seconds):
            async for piece in pieces:
                excerpt.take(piece)
        state = _ending(await execution.wait())
    except TimeoutError:
        state = (
            f"Still running, as the execution {execution.id}. "
            f"Call wait_for_command with offset={excerpt.end}, or kill_command."
        )
    except asyncio.CancelledError:
        if kill_if_cancelled:  # The model will never learn its id.
            async with _tidying():
                await execution.kill()
        raise
    return [shown(excerpt, execution.id), f"[{state}]"]


async def page(execution: AsyncExecution) -> list[str]:
    start, size, data = execution.offset, (await execution.info()).output_size, b""
    notes = []
    if start < size:
        async with _reading(execution) as pieces:
            async for piece in pieces:
                if piece.lost:
                    start, data = piece.offset, b""
                    notes = [f"[The box no longer has the output before offset {start}. Next time, send it to a file.]"]
                data += piece.data
                if len(data) > TEXT_LIMIT or piece.offset >= size:
                    break
    if len(data) <= TEXT_LIMIT:
        return [*notes, without_terminal_codes(data.decode(errors="replace"))]
    text, taken = decode_start(data[:TEXT_LIMIT])
    return [*notes, without_terminal_codes(text), f"[For more, call read_output with offset={start + taken}.]"]


def shown(excerpt: Excerpt, id: str) -> str:
    return without_terminal_codes(excerpt.text(f"read_output on the execution {id}")).removesuffix("\n")


def _ending(result: ExecResult) -> str:
    cause = (
        "Killed at its timeout. " if result.timed_out else f"Ended by signal {result.signal}. " * bool(result.signal)
    )
    return f"{cause}Exit code {result.exit_code}, after {result.duration:.2f} s."


@asynccontextmanager
async def _reading(execution: AsyncExecution) -> AsyncIterator[AsyncGenerator[Output, None]]:
    """A command would wait for a reader that has left without saying so."""
    async with aclosing(aiter(execution)) as pieces:
        try:
            yield pieces
        finally:
            async with _tidying():
                await execution.detach()


@asynccontextmanager
async def _tidying() -> AsyncIterator[None]:
    with suppress(BoxwrightError, TimeoutError):
        async with asyncio.timeout(_TIDYING_SECONDS):
            yield
