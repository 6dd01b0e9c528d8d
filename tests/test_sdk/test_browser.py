"""What the browser's client and key parser decide by themselves. tests/test_presets has the real browsers."""

import importlib
import json

import pytest

from boxwright.local.presets import RECIPES
from boxwright.sdk import Client, errors
from boxwright.sdk.browser_answers import Listening, Page, decode
from boxwright.sdk.results import ExecResult
from boxwright.sdk.sync.box_ref import BoxRef
from boxwright.sdk.tools.browser import TOOLS


@pytest.fixture
def key_events(monkeypatch):
    monkeypatch.syspath_prepend(RECIPES / "browser")
    return importlib.import_module("boxwright_browser.keys").key_events


def answered(stdout, stderr=""):
    return ExecResult([], 0, None, False, 0, stdout.encode(), stderr.encode(), 0)


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (lambda browser: browser.endpoint("webkit"), "playwright_endpoint"),
        (lambda browser: browser.click("a", button="top"), "left, middle, right"),
        (lambda browser: browser.click("a", count=0), "1, 2 or 3"),
        (lambda browser: browser.read(timeout=0), "above 0"),
        (lambda browser: browser.scroll(float("nan")), "JSON cannot hold"),
        (lambda browser: browser.evaluate("a => a", {1}), "JSON cannot hold"),
        (lambda browser: browser.type("\ud800"), "JSON cannot hold"),
        (lambda browser: browser.type("é" * (5 << 20)), "8 MiB"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(call, told):
    with pytest.raises(errors.InvalidArgumentError, match=told):
        call(BoxRef(None, "unreachable").browser)


@pytest.mark.parametrize(
    "stdout", ["", "[]", '{"url": 1}', '{"error": 1}', '{"error": {"code": "box_paused", "message": ""}}']
)
def test_a_box_cannot_answer_with_anything_but_a_page_or_a_browsers_error(stdout):
    with pytest.raises(errors.BrowserError) as raised:
        decode(answered(stdout), Page, "browser.read")
    assert raised.value.code == "browser_failed"


def test_a_box_cannot_lead_an_endpoint_out_of_its_tunnel():
    with pytest.raises(errors.BrowserError):
        decode(answered(json.dumps({"port": 9224, "path": "../../v1/me"})), Listening, "browser.endpoint")


def test_a_page_that_hangs_is_reported_before_an_mcp_client_gives_up():
    assert max(tool.schema["properties"]["timeout"]["default"] for tool in TOOLS) + 10 < 60  # Stopping it may take 10.


def test_a_box_of_another_image_says_which_to_use(cluster):
    with Client(url=cluster.url, api_key=cluster.api_key) as client, client.boxes.create() as box:
        with pytest.raises(errors.NoBrowserError, match="preset `browser`"):
            box.browser.read()
        with pytest.raises(errors.NoBrowserError, match="Playwright's image"):
            box.browser.playwright_endpoint()


@pytest.mark.parametrize(
    ("combination", "keys", "text"),
    [
        ("enter", ["Enter"], "\r"),
        ("ctrl+Shift+Tab", ["Control", "Shift", "Tab"], ""),
        ("Shift+a", ["Shift", "a"], "A"),
        ("Control++", ["Control", "+"], ""),
        ("+", ["+"], "+"),
        ("漢", ["漢"], "漢"),
    ],
)
def test_keys_go_down_in_order_and_come_up_in_reverse(key_events, combination, keys, text):
    events = key_events(combination)
    assert [event["key"] for event in events] == keys + keys[::-1]
    assert "".join(event.get("text", "") for event in events) == text
    assert events[-1]["modifiers"] == 0


@pytest.mark.parametrize("combination", ["", "hello", "a+b", "Control+", "++", "+a", "Control+Nothing"])
def test_what_is_no_key_is_refused(key_events, combination):
    with pytest.raises(Exception, match="is no key"):
        key_events(combination)
