"""Reads a command's output for a model, and tells it how the command stands and what it can do next."""

import asyncio
import json
import math
from collections.abc import Awaitable
from contextlib import aclosing, suppress

from boxwright.api.prompts import Prompt
from boxwright.sdk.aio.execution import AsyncExecution
from boxwright.sdk.errors import BoxwrightError
from boxwright.sdk.non_interactive import suggest_non_interactive
from boxwright.sdk.results import ExecResult
from boxwright.sdk.tools.shortening import TEXT_LIMIT, Excerpt, decode_start, without_terminal_codes

_TIDYING_SECONDS = 10


async def follow(execution: AsyncExecution, seconds: float, *, started: str | None = None) -> list[str]:
    """Until it ends, asks a question or outlasts `seconds`. `started` is its command, if this call has started it."""
    excerpt, result, prompt = Excerpt(execution.offset), None, None
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                prompt = await _read_until_prompt(execution, excerpt)
                result = None if prompt else await execution.wait()
    except asyncio.CancelledError:
        if started:  # The model will never learn its id.
            await _tidy(execution.kill())
        raise
    finally:
        if not result:
            await _tidy(execution.detach())  # Or the command would wait for this reader.
    if result:
        state = _ending(result)
    elif prompt:
        state = _question(execution.id, prompt, started)
    else:
        state = f"Still running, as the execution {execution.id}. Call wait_for_command with offset={excerpt.end}"
        state += ", or kill_command."
    return [shown(excerpt, execution.id), f"[{state}]"]


async def page(execution: AsyncExecution) -> list[str]:
    """What there is now, from the execution's offset on."""
    start, size, data, gap = execution.offset, (await execution.info()).output_size, b"", ""
    if start >= size:
        return []
    try:
        async with aclosing(aiter(execution)) as pieces:
            async for piece in pieces:
                if piece.lost:
                    start, data = piece.offset, b""
                    gap = f"[The box no longer has the output before offset {start}. Next time, send it to a file.]"
                data += piece.data
                if len(data) > TEXT_LIMIT or piece.offset >= size:
                    break
    finally:
        await _tidy(execution.detach())
    text, taken = decode_start(data[:TEXT_LIMIT])
    more = f"[For more, call read_output with offset={start + taken}.]" if len(data) > TEXT_LIMIT else ""
    return [gap, without_terminal_codes(text), more]


def shown(excerpt: Excerpt, id: str) -> str:
    return without_terminal_codes(excerpt.text(f"read_output on the execution {id}")).removesuffix("\n")


async def _read_until_prompt(execution: AsyncExecution, excerpt: Excerpt) -> Prompt | None:
    async def read(size: float) -> None:
        async with aclosing(aiter(execution)) as pieces:
            while excerpt.end < size and (piece := await anext(pieces, None)):
                excerpt.take(piece)

    reading = asyncio.create_task(read(math.inf))
    try:
        if not (prompt := await execution.wait_for_prompt(None)):
            await reading
            return None
    finally:
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
    await read((await execution.info()).output_size)
    return prompt


def _question(id: str, prompt: Prompt, command: str | None) -> str:
    sentences = [f"Waiting for input, as the execution {id}."]
    if prompt.text:
        sentences.append(f"It asks {json.dumps(prompt.text, ensure_ascii=False)}.")
    if prompt.kind == "password":
        sentences.append("That is a secret: ask the user, and do not guess.")
    if prompt.suggested_answer is not None:
        answer = json.dumps(prompt.suggested_answer + "\n", ensure_ascii=False)
        sentences.append(f"The text {answer} would let it go on.")
    sentences.append("Call send_input, or kill_command.")
    if command and (suggestion := suggest_non_interactive(command)):
        sentences.append(f"This form would not have asked: {suggestion.command}")
    return " ".join(sentences)


def _ending(result: ExecResult) -> str:
    cause = f"Ended by signal {result.signal}. " if result.signal else ""
    if result.timed_out:
        cause = "Killed, since it was stuck. " if result.stuck else "Killed at its timeout. "
    return f"{cause}Exit code {result.exit_code}, after {result.duration:.2f} s."


async def _tidy(step: Awaitable[None]) -> None:
    with suppress(BoxwrightError, TimeoutError):
        await asyncio.wait_for(step, _TIDYING_SECONDS)
