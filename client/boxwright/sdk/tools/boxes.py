"""Tools that make, find and delete boxes."""

import json
from typing import Any, Literal

from pydantic import Field

from boxwright.api import limits
from boxwright.api.boxes import BoxInfo
from boxwright.crds.resource import READY
from boxwright.sdk.specs import spec_from
from boxwright.sdk.tools.tool import Arguments, BoxArguments, Context, Reply, ToolError, reading_tool, tool

_SOURCES = {"image", "imageRef", "snapshotRef"}


class CreateBox(Arguments):
    name: str | None = Field(None, description="Lower-case letters, digits and hyphens. Made up unless given.")
    preset: str | None = Field(None, description="One from list_presets, such as `code`, `browser` or `desktop`.")
    image: str | None = Field(None, description="In place of a preset, a container image such as python:3.12-slim.")
    snapshot: str | None = Field(None, description="In place of either, a snapshot to start from.")
    size: Literal["small", "medium", "large"] | None = Field(None, description="512 MiB, 2 GiB or 8 GiB of memory.")
    command: str | None = Field(None, description="A shell command for its main process, whose output `logs` shows.")


@tool
async def create_box(context: Context, arguments: CreateBox) -> Reply:
    """Create a box: an isolated Linux machine with a disk of its own. With no arguments it has Debian.
    It pauses when idle and wakes when used. Delete it when you are done.
    """
    if context.policy.approve and (arguments.command or arguments.image):
        message, suggestion = "what runs in a box needs approval", "Leave `command` and `image` out, and use exec."
        raise ToolError(message, code="permission_denied", suggestion=suggestion)
    fields = arguments.model_dump(include={"image", "size", "command"})
    fields |= {"image_ref": arguments.preset, "snapshot_ref": arguments.snapshot}
    chosen = spec_from({name: value for name, value in fields.items() if value})
    if len(chosen.keys() & _SOURCES) > 1:
        message = "a box has only one of a preset, an image and a snapshot"
        raise ToolError(message, code="invalid_argument", suggestion="Leave the others out.")
    spec = _within(context.spec, chosen)
    if arguments.snapshot:
        await context.snapshot(arguments.snapshot)
    async with context.room_for(1, "boxes"):
        box = await context.client.boxes.create(
            arguments.name, labels=context.labels, lifecycle=context.lifecycle, **spec
        )
    return json.dumps(summary(box.info))


def _within(fixed: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    """The model's choices, if the user has left them open."""
    if "snapshotRef" in chosen:  # One of its own, which has the user's image already.
        fixed = {name: value for name, value in fixed.items() if name not in _SOURCES}
    closed = {*fixed, *(_SOURCES if fixed.keys() & _SOURCES else ()), *(["size"] if "resources" in fixed else ())}
    if refused := [name for name, value in chosen.items() if name in closed and fixed.get(name) != value]:
        names = " and ".join(refused).replace("imageRef", "preset")
        raise ToolError(f"the user has settled the {names}", code="permission_denied", suggestion="Leave that out.")
    return chosen | fixed


@reading_tool
async def list_presets(context: Context, arguments: Arguments) -> Reply:
    """List the ready-made images that create_box takes as a `preset`."""
    return json.dumps([image.name for image in await context.client.images.list() if image.ready])


@reading_tool
async def list_boxes(context: Context, arguments: Arguments) -> Reply:
    """List the boxes that you can use."""
    return json.dumps([summary(box.info) for box in await context.boxes()])


@reading_tool
async def get_box(context: Context, arguments: BoxArguments) -> Reply:
    """Get a box's state, its size and the ports that it listens on."""
    info = await (await context.box(arguments.box)).refresh()
    details: dict[str, Any] = {"cpus": info.cpus, "memory_mib": info.memory_mib}
    details["listening_ports"] = sorted({each.port for each in info.ports or ()})
    if not info.ready:
        details["not_ready"] = [each.message for each in info.details.conditions if each.type == READY]
    return json.dumps(summary(info) | details)


@tool
async def delete_box(context: Context, arguments: BoxArguments) -> Reply:
    """Delete a box, with its files and processes. Its forks and snapshots stay."""
    box = await context.box(arguments.box, renew=False)
    context.require_own("box", box.name, box.info.labels, "It is only lent to you, so leave it.")
    await box.delete()
    return f"Deleted {box.name}."


class ForkBox(BoxArguments):
    count: int = Field(1, ge=1, le=limits.FORKS_PER_CALL, description="How many copies to make.")


@tool
async def fork_box(context: Context, arguments: ForkBox) -> Reply:
    """Make independent copies of a box as it is now, with its files, memory and running processes.
    It is quick, so use it to try several things from one starting point, and delete the forks that lose.
    """
    box = await context.box(arguments.box)
    async with context.room_for(arguments.count, "boxes"):
        forks = await box.fork(arguments.count, labels=context.labels, lifecycle=context.lifecycle)
    return json.dumps([summary(fork.info) for fork in forks])


def summary(info: BoxInfo) -> dict[str, Any]:
    """Never the spec, whose variables and files are the user's."""
    asleep = info.status == "paused" and info.spec.state == "Running"
    return {"box": info.name, "status": "idle" if asleep else info.status, "image": info.image}


TOOLS = [create_box, list_presets, list_boxes, get_box, delete_box, fork_box]
