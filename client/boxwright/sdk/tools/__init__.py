"""Tools for a model, defined once, and offered over MCP and as OpenAI's and Anthropic's function definitions."""

from boxwright.api.tools import Policy
from boxwright.sdk.tools.blocking import Toolbox
from boxwright.sdk.tools.results import Picture, ToolResult
from boxwright.sdk.tools.toolbox import AsyncToolbox

__all__ = ["AsyncToolbox", "Picture", "Policy", "ToolResult", "Toolbox"]
