"""Finding and preparing an element. Each function's source is fixed, and what a caller gave is only its argument."""

from typing import Any

from boxwright_browser.errors import ActionError, invalid, no_element
from boxwright_browser.protocol import Json, RefusedError
from boxwright_browser.tabs import Tab

OBJECTS = "boxwright"  # The group of the page's objects that an action holds.

_FIND = "function (selector) { return this.querySelector(selector) }"
# Each of these returns what is wrong, if anything.
_REACH = """function () {
    if (this.matches(":disabled")) return "is disabled";
    this.scrollIntoView({block: "center", inline: "center", behavior: "instant"});
    const box = [...this.getClientRects()].find(box => box.width && box.height);
    if (!box) return "is not visible";
    const top = this.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (top && !this.contains(top) && top.closest("label")?.control !== this)
        return `is covered by ${top.cloneNode().outerHTML.slice(0, 200)}`;
}"""
_FILL = """function (text) {
    if (this.matches(":disabled") || this.readOnly) return "cannot be changed";
    const announce = () => ["input", "change"].forEach(type => this.dispatchEvent(new Event(type, {bubbles: true})));
    if (this.localName === "select") {
        const options = [...this.options];
        const option = options.find(each => each.label === text) ?? options.find(each => each.value === text);
        if (!option) return `has no such option, only ${JSON.stringify(options.slice(0, 50).map(each => each.label))}`;
        option.selected = true;
        return announce();
    }
    if (this.localName === "input" && /date|time|month|week|color|range/.test(this.type)) {
        const before = this.value;
        this.value = text;
        if (this.value === text) return announce();
        this.value = before;
        return `takes only a valid ${this.type}, in the form of HTML's value attribute`;
    }
    if (!this.matches(":read-write")) return "takes no text";
    this.focus();
    if (!this.getRootNode().activeElement?.contains(this)) return "is not visible";
    if (this.select) this.select(); else this.ownerDocument.getSelection().selectAllChildren(this);
    return true;
}"""


async def call_on(tab: Tab, object: str, function: str, *arguments: Any, by_value: bool = True) -> Json:
    answer = await tab.call(
        "Runtime.callFunctionOn",
        objectId=object,
        functionDeclaration=function,
        arguments=[{"value": argument} for argument in arguments],
        returnByValue=by_value,
        awaitPromise=True,
        userGesture=True,
    )
    return result_of(answer)


def result_of(answer: Json) -> Json:
    if details := answer.get("exceptionDetails"):
        thrown = details.get("exception", {})
        raise ActionError("script_failed", f"{thrown.get('description', thrown.get('value', details['text']))!s:.2000}")
    result: Json = answer["result"]
    return result


async def centre_of(tab: Tab, target: int | str) -> tuple[float, float]:
    """Scroll it into view, and return the point at which a click reaches it."""
    element = await _find(tab, target)
    _require_no_fault(target, await call_on(tab, element, _REACH))
    quads = (await tab.call("DOM.getContentQuads", objectId=element))["quads"]
    quad = next((quad for quad in quads if quad[0] != quad[4] and quad[1] != quad[5]), quads[0])
    return sum(quad[::2]) / 4, sum(quad[1::2]) / 4


async def begin_filling(tab: Tab, target: int | str, text: str) -> bool:
    """Returns whether the text is still to be typed, over what is now selected."""
    result = await call_on(tab, await _find(tab, target), _FILL, text)
    _require_no_fault(target, result)
    return bool(result.get("value"))


async def _find(tab: Tab, target: int | str) -> str:
    if isinstance(target, str):
        document = result_of(await tab.call("Runtime.evaluate", expression="document", objectGroup=OBJECTS))
        try:
            found = await call_on(tab, document["objectId"], _FIND, target, by_value=False)
        except ActionError as error:
            raise invalid(f"{target!r:.200} is no CSS selector") if error.code == "script_failed" else error from None
        if "objectId" not in found:
            raise no_element(f"nothing on the page matches {target!r:.200}")
        return str(found["objectId"])
    try:
        if node := tab.node_of(target):
            found = (await tab.call("DOM.resolveNode", backendNodeId=node, objectGroup=OBJECTS))["object"]
            if (await call_on(tab, found["objectId"], "function () { return this.isConnected }"))["value"]:
                return str(found["objectId"])
    except RefusedError:
        pass
    raise no_element(f"the page has no element [{target}], or no longer")


def _require_no_fault(target: int | str, result: Json) -> None:
    if isinstance(fault := result.get("value"), str):
        raise ActionError("element_not_usable", f"the element {target!r:.200} {fault:.2000}")
