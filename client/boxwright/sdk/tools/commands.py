"""Tools that run commands, and read and steer those that are still running."""

from typing import Annotated

from pydantic import Field

from boxwright.sdk.tools.shortening import Excerpt, without_terminal_codes
from boxwright.sdk.tools.tool import BoxArguments, Context, Reply, tool

Wait = Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for its end. After them it runs on.")]
_WAIT_SECONDS = 45  # Many MCP clients give up on a call after a minute.


class Exec(BoxArguments):
    command: str = Field(min_length=1, description="Run by /bin/sh. Each call has a new shell.")
    cwd: str | None = Field(None, description="The working folder.")
    wait: Wait = _WAIT_SECONDS


@tool
async def exec(context: Context, arguments: Exec) -> Reply:
    """Run a shell command in a box, and get its output and exit code."""
    box = await context.box(arguments.box)
    result = await box.exec(arguments.command, cwd=arguments.cwd, timeout=arguments.wait, max_output=1 << 20)
    excerpt = Excerpt()
    excerpt.add(result.stdout_bytes + result.stderr_bytes)
    return [without_terminal_codes(excerpt.text("read_output")), f"[Exit code {result.exit_code}.]"]


TOOLS = [exec]
