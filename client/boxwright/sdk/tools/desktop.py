"""Tools for the screen, mouse and keyboard of a box of the preset `desktop`."""

import asyncio
import json
from typing import Annotated

from pydantic import Field

from boxwright.sdk.aio.desktop import AsyncDesktop, Button, Direction
from boxwright.sdk.tools.tool import BoxArguments, Context, Picture, Reply, reading_tool, tool

_DRAWING_SECONDS = 0.5

X = Annotated[int, Field(ge=0, description="Pixels from the screenshot's left edge.")]
Y = Annotated[int, Field(ge=0, description="Pixels from the screenshot's top edge.")]
Holding = Annotated[str | None, Field(description="Keys to hold down meanwhile, such as shift or ctrl+alt.")]


class Screenshot(BoxArguments):
    wait_seconds: float = Field(0, ge=0, le=60, description="Wait first, for a program or a page that is loading.")


class Action(BoxArguments):
    screenshot: bool = Field(True, description="Show the screen afterwards.")


class AtPoint(Action):
    x: X
    y: Y


class Click(AtPoint):
    button: Button = Field("left", description="The mouse's button.")
    count: int = Field(1, ge=1, le=3, description="2 for a double click, and 3 for a triple click.")
    holding: Holding = None


class Drag(AtPoint):
    to_x: X
    to_y: Y
    holding: Holding = None


class Scroll(AtPoint):
    direction: Direction = Field(description="The way in which to see more.")
    amount: int = Field(3, ge=1, description="Notches of the wheel.")
    holding: Holding = None


class Type(Action):
    text: str = Field(min_length=1, description="Any Unicode text. A newline presses Enter.")


class Press(Action):
    keys: str = Field(description="One key or combination, such as Enter, PageDown, F5 or ctrl+shift+t.")
    repeat: int = Field(1, ge=1, description="How many times.")


class LiveView(BoxArguments):
    view_only: bool = Field(False, description="Whoever has the link can watch, but not click or type.")


@reading_tool
async def desktop_screenshot(context: Context, arguments: Screenshot) -> Reply:
    """See the screen of a box of the preset `desktop`, with its size and the cursor's position."""
    desktop = await _desktop(context, arguments)
    await asyncio.sleep(arguments.wait_seconds)
    png, (width, height), (x, y) = await asyncio.gather(
        desktop.screenshot(), desktop.screen_size(), desktop.cursor_position()
    )
    return [f"The screen is {width} by {height} pixels, and the cursor is at x={x}, y={y}.", Picture(png)]


@tool
async def desktop_move(context: Context, arguments: AtPoint) -> Reply:
    """Move the desktop's cursor, as to hover over something."""
    desktop = await _desktop(context, arguments)
    await desktop.move(arguments.x, arguments.y)
    return await _outcome("Moved.", desktop, arguments)


@tool
async def desktop_click(context: Context, arguments: Click) -> Reply:
    """Click on the desktop's screen."""
    desktop, holding = await _desktop(context, arguments), arguments.holding or ()
    await desktop.click(arguments.x, arguments.y, button=arguments.button, count=arguments.count, holding=holding)
    return await _outcome("Clicked.", desktop, arguments)


@tool
async def desktop_drag(context: Context, arguments: Drag) -> Reply:
    """Press the left button at x and y on the desktop's screen, and let it go at to_x and to_y."""
    desktop = await _desktop(context, arguments)
    await desktop.drag((arguments.x, arguments.y), (arguments.to_x, arguments.to_y), holding=arguments.holding or ())
    return await _outcome("Dragged.", desktop, arguments)


@tool
async def desktop_scroll(context: Context, arguments: Scroll) -> Reply:
    """Turn the mouse's wheel over a point of the desktop's screen."""
    desktop, holding = await _desktop(context, arguments), arguments.holding or ()
    await desktop.scroll(arguments.direction, arguments.amount, x=arguments.x, y=arguments.y, holding=holding)
    return await _outcome("Scrolled.", desktop, arguments)


@tool
async def desktop_type(context: Context, arguments: Type) -> Reply:
    """Type text into the desktop's active window. Click the field first."""
    desktop = await _desktop(context, arguments)
    await desktop.type(arguments.text)
    return await _outcome("Typed.", desktop, arguments)


@tool
async def desktop_press(context: Context, arguments: Press) -> Reply:
    """Press a key or a combination on the desktop's keyboard."""
    desktop = await _desktop(context, arguments)
    await desktop.press(arguments.keys, repeat=arguments.repeat)
    return await _outcome("Pressed.", desktop, arguments)


@tool
async def desktop_live_view(context: Context, arguments: LiveView) -> Reply:
    """Get a URL at which the user can watch the desktop and take over. It works for an hour, for whoever has it."""
    tunnel = await (await _desktop(context, arguments)).live_view(view_only=arguments.view_only)
    return json.dumps(tunnel.model_dump(mode="json", include={"url", "expires_at"}))


async def _desktop(context: Context, arguments: BoxArguments) -> AsyncDesktop:
    return (await context.box(arguments.box)).desktop


async def _outcome(done: str, desktop: AsyncDesktop, arguments: Action) -> Reply:
    if not arguments.screenshot:
        return done
    await asyncio.sleep(_DRAWING_SECONDS)
    return [done, Picture(await desktop.screenshot())]


TOOLS = [
    desktop_screenshot,
    desktop_move,
    desktop_click,
    desktop_drag,
    desktop_scroll,
    desktop_type,
    desktop_press,
    desktop_live_view,
]
