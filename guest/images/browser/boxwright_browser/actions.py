"""What can be done in a tab. Each action returns the fields that it adds to the answer."""

import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Any

from boxwright_browser import elements
from boxwright_browser.engines import HEIGHT, WIDTH
from boxwright_browser.errors import ActionError, invalid
from boxwright_browser.keys import key_events
from boxwright_browser.outline import frames_in, outline
from boxwright_browser.protocol import Json, RefusedError
from boxwright_browser.tabs import Tab, Tabs

Target = int | str | list[float]  # A number from `read`, a CSS selector, or a point.

_URL = re.compile(r"(https?|file)://|data:|about:blank$", re.IGNORECASE)  # Not javascript:, which is code.
_TALLEST_SCREENSHOT = 16_384


async def navigate(tabs: Tabs, tab: Tab, url: str) -> Json:
    if not _URL.match(url):
        raise invalid(f"{url!r:.200} must begin with http://, https://, file:// or data:")
    try:
        answer = await tab.call("Page.navigate", url=url)
    except RefusedError:
        raise invalid(f"{url!r:.200} is no valid URL") from None
    if error := answer.get("errorText"):
        why = "it is a download" if answer.get("isDownload") else error
        raise ActionError("navigation_failed", f"{url:.200} did not load: {why}")
    return {}


async def back(tabs: Tabs, tab: Tab) -> Json:
    history = await tab.call("Page.getNavigationHistory")
    if history["currentIndex"] > 0:
        await tab.call("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])
    elif tabs.is_popup(tab):
        await tabs.close(tab.id)
    else:
        raise ActionError("navigation_failed", "there is no earlier page")
    return {}


async def read(tabs: Tabs, tab: Tab) -> Json:
    async def frame(**which: str) -> str:
        nodes, frames = (await tab.call("Accessibility.getFullAXTree", **which))["nodes"], {}
        for element in frames_in(nodes):
            with contextlib.suppress(RefusedError, KeyError):  # It has gone, or has yet to load.
                described = await tab.call("DOM.describeNode", backendNodeId=element)
                frames[element] = await frame(frameId=described["node"]["frameId"])
        return outline(nodes, frames, tab.ref_of)

    return {"text": await frame()}


async def click(tabs: Tabs, tab: Tab, target: Target, button: str, count: int) -> Json:
    point = await _point(tab, target)
    await tab.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
    for clicks in range(1, count + 1):
        for type in ("mousePressed", "mouseReleased"):
            await tab.call("Input.dispatchMouseEvent", type=type, button=button, clickCount=clicks, **point)
    return {}


async def type_text(tabs: Tabs, tab: Tab, text: str, target: int | str | None, submit: bool) -> Json:
    if target is None or await elements.begin_filling(tab, target, text):
        await tab.call("Input.insertText", text=text)
    return await press(tabs, tab, "Enter") if submit else {}


async def press(tabs: Tabs, tab: Tab, keys: str) -> Json:
    for event in key_events(keys):
        await tab.call("Input.dispatchKeyEvent", **event)
    return {}


async def scroll(tabs: Tabs, tab: Tab, down: float, right: float, target: Target | None) -> Json:
    point = await _point(tab, [WIDTH / 2, HEIGHT / 2] if target is None else target)
    await tab.let_react()  # A page not yet drawn ignores it.
    await tab.call("Input.dispatchMouseEvent", type="mouseWheel", deltaX=right, deltaY=down, **point)
    return {}


async def screenshot(tabs: Tabs, tab: Tab, full_page: bool) -> Json:
    options: Json = {}
    if full_page:
        size = (await tab.call("Page.getLayoutMetrics"))["cssContentSize"]
        if size["height"] > _TALLEST_SCREENSHOT:
            raise invalid(f"the page is over {_TALLEST_SCREENSHOT} pixels tall: scroll, and take it in parts")
        clip = size | {"width": min(size["width"], 2 * WIDTH), "scale": 1}
        options = {"captureBeyondViewport": True, "clip": clip}
    return {"png": (await tab.call("Page.captureScreenshot", **options))["data"]}


async def evaluate(tabs: Tabs, tab: Tab, script: str, arguments: list[Any]) -> Json:
    options = {"replMode": True, "userGesture": True, "objectGroup": elements.OBJECTS}
    result = elements.result_of(await tab.call("Runtime.evaluate", expression=script, **options))
    if arguments and result["type"] != "function":
        raise invalid("a script that is given arguments must be a function, such as (a, b) => a + b")
    if "objectId" in result:
        function = "function (...given) { return typeof this === 'function' ? this(...given) : this }"
        try:
            result = await elements.call_on(tab, result["objectId"], function, *arguments)
        except RefusedError as error:
            raise ActionError("script_failed", f"the script gave no result that JSON can hold: {error}") from None
    return {"value": result.get("value", result.get("unserializableValue"))}


async def _point(tab: Tab, target: Target) -> Json:
    if not isinstance(target, list):
        return dict(zip("xy", await elements.centre_of(tab, target), strict=True))
    (x, y), view = target, (await tab.call("Page.getLayoutMetrics"))["cssLayoutViewport"]
    width, height = max(view["clientWidth"], WIDTH), max(view["clientHeight"], HEIGHT)
    if not (0 <= x < width and 0 <= y < height):
        raise invalid(f"({x}, {y}) is outside the window of {width} by {height}")
    return {"x": x, "y": y}


ACTIONS: dict[str, Callable[..., Awaitable[Json]]] = {
    "navigate": navigate,
    "back": back,
    "read": read,
    "click": click,
    "type": type_text,
    "press": press,
    "scroll": scroll,
    "screenshot": screenshot,
    "evaluate": evaluate,
}
