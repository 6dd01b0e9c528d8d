"""Tools for the files in a box."""

from pydantic import Field

from boxwright.sdk.tools.tool import BoxArguments, Context, Reply, tool


class WriteFile(BoxArguments):
    path: str = Field(min_length=1, description="In the box. A relative path counts from its working folder.")
    content: str = Field(description="The whole new content.")


@tool
async def write_file(context: Context, arguments: WriteFile) -> Reply:
    """Create or replace a file in a box, and make any missing folders."""
    box = await context.box(arguments.box)
    await box.files.write(arguments.path, arguments.content)
    return f"Wrote {arguments.path}."


TOOLS = [write_file]
