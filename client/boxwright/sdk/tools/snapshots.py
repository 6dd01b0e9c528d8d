"""Tools that save a box, and take it back to what was saved."""

import json
from typing import Any

from pydantic import Field

from boxwright.api.snapshots import SnapshotInfo
from boxwright.sdk.tools.tool import Arguments, BoxArguments, Context, Reply, ToolError, reading_tool, tool


class CreateSnapshot(BoxArguments):
    name: str | None = Field(None, description="Lower-case letters, digits and hyphens. Made up unless given.")


class SnapshotArguments(Arguments):
    snapshot: str = Field(min_length=1, max_length=253, description="The snapshot's name.")


class RestoreSnapshot(SnapshotArguments, BoxArguments):
    pass


@tool
async def create_snapshot(context: Context, arguments: CreateSnapshot) -> Reply:
    """Save a box's files, memory and processes while it keeps running, such as before a risky step.
    The snapshot stays until you delete it.
    """
    box = await context.box(arguments.box)
    async with context.room_for(1, "snapshots"):
        return json.dumps(_summary(await box.snapshot(arguments.name, labels=context.labels)))


@reading_tool
async def list_snapshots(context: Context, arguments: Arguments) -> Reply:
    """List your snapshots, oldest first."""
    return json.dumps([_summary(snapshot) for snapshot in await context.snapshots()])


@tool
async def restore_snapshot(context: Context, arguments: RestoreSnapshot) -> Reply:
    """Take a box back to a snapshot. All that has changed in it since is lost.
    To get a new box instead, give the snapshot to create_box.
    """
    box = await context.box(arguments.box)
    if context.policy.approve and not context.has_made(box.info.labels):
        message = f"this would discard the user's work in {box.name} without approval"
        raise ToolError(message, code="permission_denied", suggestion="Give the snapshot to create_box instead.")
    if (snapshot := await context.snapshot(arguments.snapshot)).box != box.name:
        context.require_own("box", box.name, box.info.labels, "Take a lent box back only to a snapshot of itself.")
    await box.rollback(snapshot)
    return f"{box.name} is back at {arguments.snapshot}."


@tool
async def delete_snapshot(context: Context, arguments: SnapshotArguments) -> Reply:
    """Delete a snapshot. Boxes that started from it are not affected."""
    await context.client.snapshots.delete(await context.snapshot(arguments.snapshot))
    return f"Deleted {arguments.snapshot}."


def _summary(info: SnapshotInfo) -> dict[str, Any]:
    return {"snapshot": info.name, "box": info.box, "created_at": info.created_at.isoformat()}


TOOLS = [create_snapshot, list_snapshots, restore_snapshot, delete_snapshot]
