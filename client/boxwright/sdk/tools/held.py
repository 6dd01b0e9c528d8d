"""The tools of a model whose commands and code wait for a person's approval."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import Field

from boxwright.api.approvals import FINAL, ApprovalInfo
from boxwright.api.executions import Timeout
from boxwright.api.languages import Language
from boxwright.sdk.aio.approvals import AsyncApproval
from boxwright.sdk.errors import WaitTimeoutError
from boxwright.sdk.tools import boxes, commands, snapshots
from boxwright.sdk.tools.commands import WAIT_SECONDS, Wait
from boxwright.sdk.tools.shortening import without_terminal_codes
from boxwright.sdk.tools.tool import Arguments, BoxArguments, Context, Reply, Tool, ToolError, reading_tool, tool

# Of the tools that change anything, those that put nothing of the model's into a box. A new tool is not among them.
# Nor is expose_port: a model that can fetch its link could drive a notebook's or a browser's server in the box.
_HARMLESS = (*boxes.TOOLS, *snapshots.TOOLS, commands.kill_command)


def under_approval(tools: Iterable[Tool]) -> list[Tool]:
    by_name = {each.name: each for each in tools}
    held = [each for each in (exec, run_code) if each.name in by_name]
    free = [each for each in by_name.values() if each.read_only or each in _HARMLESS]
    return [*free, *held, wait_for_approval] if held else free


class Held(BoxArguments):
    reason: str = Field(min_length=1, max_length=2000, description="Tells the person what it does, and why.")
    timeout: Timeout | None = Field(None, description="Seconds that it may run. An hour unless given.")
    wait: Wait = WAIT_SECONDS


class Exec(Held):
    command: str = Field(min_length=1, description="Run by /bin/sh, with no input.")
    cwd: str | None = Field(None, description="The working folder's absolute path.")
    env: dict[str, str] | None = Field(None, description="More environment variables.")


@tool
async def exec(context: Context, arguments: Exec) -> Reply:
    """Ask a person to approve a shell command. It then runs in the box, and you get its output and exit code.
    This is also the way to write a file.
    """
    return await _hold(context, arguments, command=arguments.command, cwd=arguments.cwd, env=arguments.env)


class RunCode(Held):
    code: str = Field(min_length=1, description="The cell. The value of its last expression is shown.")
    language: Language = Field("python", description="Each has its own variables.")


@tool
async def run_code(context: Context, arguments: RunCode) -> Reply:
    """Ask a person to approve code. It then runs as a notebook's cell, in a box of the preset `code`."""
    return await _hold(context, arguments, code=arguments.code, code_context=arguments.language)


class WaitForApproval(Arguments):
    approval: str = Field(min_length=1, max_length=253, description="The approval's name.")
    wait: Wait = WAIT_SECONDS


@reading_tool
async def wait_for_approval(context: Context, arguments: WaitForApproval) -> Reply:
    """Wait for the decision on a command or code that is held, and for its result."""
    approval = await context.client.approvals.get(arguments.approval)
    context.require_own("approval", approval.name, approval.info.labels, "Use the name that you were given.")
    return await _outcome(approval, arguments.wait)


async def _hold(context: Context, arguments: Held, **what: Any) -> Reply:
    box = await context.box(arguments.box)
    about = {"source": "A model asks, and wrote the message."}
    approval = await box.request_approval(
        message=arguments.reason, context=about, timeout=arguments.timeout, labels=context.labels, **what
    )
    return await _outcome(approval, arguments.wait)


async def _outcome(approval: AsyncApproval, seconds: float) -> Reply:
    with suppress(WaitTimeoutError):
        await approval.wait(seconds)
    info = approval.info
    if info.phase == "Pending":
        return (
            f"[It has not run, and is held as the approval {info.name}. The user decides with "
            f"`boxwright approval approve {info.name}` or `reject`. Tell them, and call wait_for_approval.]"
        )
    if info.phase not in FINAL:
        return f"[The approval {info.name} was granted, and it has yet to end. Call wait_for_approval.]"
    return _result(info)


def _result(info: ApprovalInfo) -> Reply:
    if not (result := info.result):
        suggestion = "Do not try to reach the same end by other means. Ask the user how to go on."
        raise ToolError(info.detail, code=f"approval_{info.phase.lower()}", suggestion=suggestion)
    rest = f"For all of it, call read_output on the execution {info.execution_id}." if info.command else "Print less."
    return [
        f"[This is only the end of its output. {rest}]" if result.truncated else "",
        without_terminal_codes(result.stdout + result.stderr).removesuffix("\n"),
        f"[{'Ended at its timeout. ' * result.timed_out}Exit code {result.exit_code}.]",
    ]
