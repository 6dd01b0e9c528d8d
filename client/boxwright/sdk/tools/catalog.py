"""Every tool, by group. A group's name is how a user asks for it."""

from collections.abc import Mapping, Sequence

from boxwright.sdk.tools import files
from boxwright.sdk.tools.tool import Tool

GROUPS: Mapping[str, Sequence[Tool]] = {
    "files": files.TOOLS,
}
