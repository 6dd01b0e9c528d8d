"""Every tool, by group. A group's name is how a user asks for it."""

from collections.abc import Mapping, Sequence

from boxwright.sdk.tools import boxes, browser, cells, commands, desktop, files, ports, snapshots
from boxwright.sdk.tools.tool import Tool

GROUPS: Mapping[str, Sequence[Tool]] = {
    "boxes": boxes.TOOLS,
    "commands": commands.TOOLS,
    "code": cells.TOOLS,
    "files": files.TOOLS,
    "snapshots": snapshots.TOOLS,
    "ports": ports.TOOLS,
    "desktop": desktop.TOOLS,
    "browser": browser.TOOLS,
}
