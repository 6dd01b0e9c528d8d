"""Tools for the files in a box. None has a way to the files of the machine that runs it."""

import base64
from contextlib import aclosing
from typing import Literal

from pydantic import Field

from boxwright.api.base import GuestPath
from boxwright.api.executions import Offset
from boxwright.sdk.aio.files import AsyncFiles
from boxwright.sdk.tools.results import PICTURE_BYTES, media_type_of
from boxwright.sdk.tools.shortening import END_BYTES, TEXT_LIMIT, Excerpt, decode_start, shorten
from boxwright.sdk.tools.tool import BoxArguments, Context, Picture, Reply, ToolError, reading_tool, tool

_ENTRIES = 5000


class AtPath(BoxArguments):
    path: GuestPath = Field(description="In the box. A relative path counts from its working folder.")


class ReadFile(AtPath):
    offset: Offset | None = Field(None, description=f"Read the {TEXT_LIMIT} bytes from this one on.")


@reading_tool
async def read_file(context: Context, arguments: ReadFile) -> Reply:
    """Read a text file in a box, or look at a PNG, JPEG, GIF or WebP picture. Of a long text you get both ends."""
    files, path, offset = (await context.box(arguments.box)).files, arguments.path, arguments.offset
    data = await _read(files, path, offset or 0, TEXT_LIMIT + 1)
    if not offset and (kind := media_type_of(data)):
        return Picture(await _read(files, path, 0, PICTURE_BYTES + 1), kind)
    if b"\0" in data:
        raise ToolError(f"{path} is not text", suggestion="Look at it with exec, by `file`, `od` or `base64`.")
    if len(data) <= TEXT_LIMIT:
        return data.decode(errors="replace")
    # Files under /proc have no size.
    if offset is None and (size := (await files.stat(path, follow_symlinks=True)).size) > TEXT_LIMIT:
        excerpt = Excerpt()
        excerpt.add(data[:END_BYTES])
        excerpt.skip(size - 2 * END_BYTES)
        excerpt.add(await _read(files, path, size - END_BYTES, END_BYTES))
        return excerpt.text("read_file")
    text, size = decode_start(data[:TEXT_LIMIT])
    return f"{text}\n[For more, call read_file with offset={(offset or 0) + size}.]"


async def _read(files: AsyncFiles, path: str, offset: int, length: int) -> bytes:
    return await files.read(path, offset=offset, length=length, limit=length)


class WriteFile(AtPath):
    content: str = Field(description="The whole new content.")
    encoding: Literal["text", "base64"] = Field("text", description="How `content` is written.")


@tool
async def write_file(context: Context, arguments: WriteFile) -> Reply:
    """Create or replace a file in a box, and make any missing folders."""
    data = arguments.content.encode()
    if arguments.encoding == "base64":
        try:
            data = base64.b64decode(b"".join(data.split()), validate=True)
        except ValueError as error:
            suggestion = "Correct it, or leave `encoding` out."
            raise ToolError(f"content is not base64: {error}", code="invalid_argument", suggestion=suggestion) from None
    await (await context.box(arguments.box)).files.write(arguments.path, data)
    return f"Wrote {len(data)} bytes to {arguments.path}."


class ListFiles(BoxArguments):
    path: GuestPath = Field(".", description="A folder in the box.")
    depth: int = Field(1, ge=1, le=32, description="How many levels to list.")


@reading_tool
async def list_files(context: Context, arguments: ListFiles) -> Reply:
    """List a folder in a box, with the size of each file in bytes."""
    box, rest = await context.box(arguments.box), "List a folder further down, or with less depth."
    lines: list[str] = []
    async with aclosing(box.files.scan(arguments.path, depth=arguments.depth)) as entries:
        async for entry in entries:
            if len(lines) == _ENTRIES:
                lines.append(f"[There are more. {rest}]")
                break
            ending = {"folder": "/", "link": f" -> {entry.target}"}.get(entry.type, f" {entry.size}")
            lines.append((entry.path + ending)[:1000])
    return shorten("\n".join(lines), rest)


TOOLS = [read_file, write_file, list_files]
