"""Tools that run commands, and read and steer those that are still running."""

import asyncio
from contextlib import aclosing
from typing import Annotated

from pydantic import Field

from boxwright.api.executions import MAIN, Id, Offset, Timeout
from boxwright.sdk.errors import ExecutionNotFoundError
from boxwright.sdk.tools.following import follow, page, shown
from boxwright.sdk.tools.shortening import Excerpt
from boxwright.sdk.tools.tool import BoxArguments, Context, Reply, ToolError, reading_tool, tool

Wait = Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for its end. After them it carries on.")]
WAIT_SECONDS = 45  # Many MCP clients give up on a call after a minute.


class Exec(BoxArguments):
    command: str = Field(min_length=1, description="Run by /bin/sh. Each call has a new shell.")
    cwd: str | None = Field(None, description="The working folder.")
    env: dict[str, str] | None = Field(None, description="More environment variables.")
    tty: bool = Field(False, description="Give it a terminal, which some programs need to ask for a password.")
    wait: Wait = WAIT_SECONDS
    timeout: Timeout | None = Field(None, description="Seconds until it is killed, with all that it started.")
    stuck_after: Timeout | None = Field(None, description="Kill it once it has been silent and idle for these seconds.")


class AboutCommand(BoxArguments):
    execution: Id = Field(description="The id that exec gave.")


@tool
async def exec(context: Context, arguments: Exec) -> Reply:
    """Run a shell command in a box, and get its output and exit code. Of long output you get both ends.
    If it asks a question or outlasts `wait`, it stays running and you get its id. Start a server with a short `wait`.
    """
    box = await context.box(arguments.box)
    options = arguments.model_dump(include={"cwd", "env", "tty", "timeout", "stuck_after"})
    execution = await box.exec(arguments.command, stdin=True, background=True, **options)
    return await follow(execution, arguments.wait, started=arguments.command)


class WaitForCommand(AboutCommand):
    offset: Offset = Field(0, description="Skip this many bytes of output, which you have seen.")
    wait: Wait = WAIT_SECONDS


@reading_tool
async def wait_for_command(context: Context, arguments: WaitForCommand) -> Reply:
    """Wait for a running command to end or to ask a question, and get its output."""
    box = await context.box(arguments.box)
    return await follow(box.attach(arguments.execution, offset=arguments.offset), arguments.wait)


class SendInput(AboutCommand):
    text: str = Field("", description="Sent as it is, so end an answer with a newline.")
    end: bool = Field(False, description="Then end its input, as Ctrl-D would.")
    wait: Wait = WAIT_SECONDS


@tool
async def send_input(context: Context, arguments: SendInput) -> Reply:
    """Type into a running command, such as to answer its question, and get what it prints from then on."""
    box = await context.box(arguments.box)
    execution = box.attach(arguments.execution, offset=(await box.attach(arguments.execution).info()).output_size)
    try:
        await asyncio.wait_for(execution.write(arguments.text, close=arguments.end), max(arguments.wait, WAIT_SECONDS))
    except TimeoutError:
        suggestion = "It may have a part of it. Call read_output, or kill_command."
        raise ToolError("the command does not read its input", code="timeout", suggestion=suggestion) from None
    return await follow(execution, arguments.wait)


@tool
async def kill_command(context: Context, arguments: AboutCommand) -> Reply:
    """Kill a running command, with all that it started."""
    await (await context.box(arguments.box)).attach(arguments.execution).kill()
    return f"The execution {arguments.execution} has ended."


class ReadOutput(AboutCommand):
    offset: Offset = Field(0, description="The byte to start at.")


@reading_tool
async def read_output(context: Context, arguments: ReadOutput) -> Reply:
    """Read one page of a command's output, without waiting. A box keeps the last 4 MiB of each recent command."""
    return await page((await context.box(arguments.box)).attach(arguments.execution, offset=arguments.offset))


class Logs(BoxArguments):
    tail: int = Field(200, ge=1, le=100_000, description="How many of the last lines.")


@reading_tool
async def logs(context: Context, arguments: Logs) -> Reply:
    """Get the output of a box's main process: the `command` of create_box, or that of its image."""
    box, excerpt = await context.box(arguments.box), None
    try:
        async with aclosing(box.logs(tail=arguments.tail)) as pieces:
            async for piece in pieces:
                excerpt = excerpt or Excerpt(piece.offset - piece.lost - len(piece.data))
                excerpt.take(piece)
    except ExecutionNotFoundError as error:
        error.suggestion = "For a command that exec started, use read_output."
        raise
    return shown(excerpt or Excerpt(), MAIN)


TOOLS = [exec, wait_for_command, send_input, kill_command, read_output, logs]
