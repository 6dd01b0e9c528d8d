"""Drive boxes from Python. `Client` and `AsyncClient` have the same methods, and `errors` has what they raise."""

import importlib
from typing import TYPE_CHECKING

from boxwright.sdk import errors
from boxwright.sdk.errors import BoxwrightError

__all__ = [
    "Agent",
    "AgentEvent",
    "AgentInfo",
    "AgentResult",
    "Approval",
    "ApprovalInfo",
    "AsyncAgent",
    "AsyncApproval",
    "AsyncBox",
    "AsyncBoxRef",
    "AsyncCell",
    "AsyncClient",
    "AsyncExecution",
    "AsyncRepository",
    "AsyncTurn",
    "AsyncVolume",
    "Box",
    "BoxEvent",
    "BoxInfo",
    "BoxRef",
    "BoxwrightError",
    "Cell",
    "CellError",
    "CellResult",
    "Client",
    "ContextInfo",
    "Copied",
    "ExecResult",
    "Execution",
    "ExecutionInfo",
    "FileEvent",
    "FileInfo",
    "Metrics",
    "Output",
    "Printed",
    "Prompt",
    "PullRequest",
    "Repository",
    "Result",
    "RunResult",
    "SnapshotInfo",
    "Suggestion",
    "Turn",
    "Volume",
    "VolumeInfo",
    "errors",
    "suggest_non_interactive",
]

if TYPE_CHECKING:
    from boxwright.api.approvals import ApprovalInfo
    from boxwright.api.boxes import BoxEvent, BoxInfo, Metrics
    from boxwright.api.cells import ContextInfo
    from boxwright.api.executions import ExecutionInfo, RunResult
    from boxwright.api.files import FileEvent, FileInfo
    from boxwright.api.prompts import Prompt
    from boxwright.api.snapshots import SnapshotInfo
    from boxwright.api.volumes import VolumeInfo
    from boxwright.sdk.agent_events import AgentEvent, AgentInfo
    from boxwright.sdk.aio.agents import AsyncAgent, AsyncTurn
    from boxwright.sdk.aio.approvals import AsyncApproval
    from boxwright.sdk.aio.box import AsyncBox
    from boxwright.sdk.aio.box_ref import AsyncBoxRef
    from boxwright.sdk.aio.client import AsyncClient
    from boxwright.sdk.aio.execution import AsyncExecution
    from boxwright.sdk.aio.git import AsyncRepository
    from boxwright.sdk.aio.interpreter import AsyncCell
    from boxwright.sdk.aio.volumes import AsyncVolume
    from boxwright.sdk.cell_results import CellError, CellResult, Printed, Result
    from boxwright.sdk.git_names import PullRequest
    from boxwright.sdk.non_interactive import Suggestion, suggest_non_interactive
    from boxwright.sdk.results import AgentResult, Copied, ExecResult, Output
    from boxwright.sdk.sync.agents import Agent, Turn
    from boxwright.sdk.sync.approvals import Approval
    from boxwright.sdk.sync.box import Box
    from boxwright.sdk.sync.box_ref import BoxRef
    from boxwright.sdk.sync.client import Client
    from boxwright.sdk.sync.execution import Execution
    from boxwright.sdk.sync.git import Repository
    from boxwright.sdk.sync.interpreter import Cell
    from boxwright.sdk.sync.volumes import Volume
else:
    # Each name loads when it is first used, so that the blocking client never pays for aiohttp.
    _HOMES = {
        "boxwright.api.approvals": ("ApprovalInfo",),
        "boxwright.api.boxes": ("BoxEvent", "BoxInfo", "Metrics"),
        "boxwright.api.cells": ("ContextInfo",),
        "boxwright.api.executions": ("ExecutionInfo", "RunResult"),
        "boxwright.api.files": ("FileEvent", "FileInfo"),
        "boxwright.api.prompts": ("Prompt",),
        "boxwright.api.snapshots": ("SnapshotInfo",),
        "boxwright.api.volumes": ("VolumeInfo",),
        "boxwright.sdk.agent_events": ("AgentEvent", "AgentInfo"),
        "boxwright.sdk.git_names": ("PullRequest",),
        "boxwright.sdk.aio.agents": ("AsyncAgent", "AsyncTurn"),
        "boxwright.sdk.aio.git": ("AsyncRepository",),
        "boxwright.sdk.sync.agents": ("Agent", "Turn"),
        "boxwright.sdk.sync.git": ("Repository",),
        "boxwright.sdk.aio.approvals": ("AsyncApproval",),
        "boxwright.sdk.aio.box": ("AsyncBox",),
        "boxwright.sdk.aio.box_ref": ("AsyncBoxRef",),
        "boxwright.sdk.aio.client": ("AsyncClient",),
        "boxwright.sdk.aio.execution": ("AsyncExecution",),
        "boxwright.sdk.aio.interpreter": ("AsyncCell",),
        "boxwright.sdk.cell_results": ("CellError", "CellResult", "Printed", "Result"),
        "boxwright.sdk.aio.volumes": ("AsyncVolume",),
        "boxwright.sdk.non_interactive": ("Suggestion", "suggest_non_interactive"),
        "boxwright.sdk.results": ("AgentResult", "Copied", "ExecResult", "Output"),
        "boxwright.sdk.sync.approvals": ("Approval",),
        "boxwright.sdk.sync.box": ("Box",),
        "boxwright.sdk.sync.box_ref": ("BoxRef",),
        "boxwright.sdk.sync.client": ("Client",),
        "boxwright.sdk.sync.execution": ("Execution",),
        "boxwright.sdk.sync.interpreter": ("Cell",),
        "boxwright.sdk.sync.volumes": ("Volume",),
    }

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
