"""The tool that runs code in a box's interpreter."""

import base64
import secrets
from collections.abc import Iterator
from contextlib import suppress

from pydantic import Field

from boxwright.api.languages import Language
from boxwright.sdk.aio.box import AsyncBox
from boxwright.sdk.cell_results import CellResult, Result
from boxwright.sdk.errors import BoxwrightError, LimitError, NoInterpreterError
from boxwright.sdk.tools.shortening import TEXT_LIMIT, shorten, without_terminal_codes
from boxwright.sdk.tools.tool import BoxArguments, Context, Picture, Reply, tool

_OUTPUT_LIMIT = 16 << 20


class RunCode(BoxArguments):
    code: str = Field(min_length=1, description="The cell. The value of its last expression is shown.")
    language: Language = Field("python", description="Each has its own variables.")
    timeout: float = Field(50, gt=0, le=3600, description="Seconds until it is interrupted. Variables are kept.")


@tool
async def run_code(context: Context, arguments: RunCode) -> Reply:
    """Run code as a notebook's cell, in a box of the preset `code`.
    Variables and imports last from call to call, and charts come back as pictures.
    """
    box = await context.box(arguments.box)
    try:
        cell = await box.run_code(
            arguments.code, language=arguments.language, timeout=arguments.timeout, max_output=_OUTPUT_LIMIT
        )
    except NoInterpreterError as error:
        error.suggestion = "Call create_box with the preset `code`, or use write_file and exec in this box."
        raise
    except LimitError as error:
        error.suggestion = "It was interrupted there, and its variables are kept. Print less, or write to a file."
        raise
    text = without_terminal_codes("\n".join(part.rstrip("\n") for part in _texts(cell) if part))
    if len(text) > TEXT_LIMIT:
        text = shorten(text, await _keep(box, text))
    return [text, *(picture for result in cell.results if (picture := _picture(result)))]


def _texts(cell: CellResult) -> Iterator[str | None]:
    yield cell.stdout
    yield cell.stderr and f"[stderr]\n{cell.stderr}"
    yield from (result.text for result in cell.results)
    if cell.error:
        yield f"[The cell raised {cell.error.name}.]\n{cell.error.traceback or cell.error.value}"
    if cell.timed_out:
        yield "[It ran out of time. Give it a longer `timeout`, or start long work with exec.]"
    if cell.context_lost:
        yield "[The interpreter ended, and its variables are lost.]"


async def _keep(box: AsyncBox, text: str) -> str:
    """Says how to get the whole text."""
    path = f"/tmp/cell-{secrets.token_hex(4)}.txt"
    with suppress(BoxwrightError):
        await box.files.write(path, text.encode(errors="replace"), mode=0o600)
        return f"To see them, call read_file on {path}."
    return "Print less at a time."


def _picture(result: Result) -> Picture | None:
    with suppress(ValueError):
        if encoded := result.formats.get("image/png") or result.formats.get("image/jpeg"):
            return Picture(base64.b64decode(encoded))
    return None


TOOLS = [run_code]
