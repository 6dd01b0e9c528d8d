"""The SDK's actions, in a real Chromium."""

from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

import pytest

from boxwright.sdk import errors
from tests.test_presets.test_browser.driving import SITE, number_of, size_of

HOSTILE = "\"'`${alert(1)}\\ </script> $(reboot) %s é 漢 🙂"


def failure(action, *arguments, **options):
    with pytest.raises(errors.BoxwrightError) as raised:
        action(*arguments, **options)
    return raised.value


def test_a_page_reads_as_its_visitor_sees_it_and_each_number_can_be_clicked(browser):
    page = browser.read()
    assert (page.url, page.title, page.status) == (SITE, "Shop", 200)
    assert '- heading "The shop"\nOne whole sentence.\n' in page.text
    assert 'textbox "Name" = "old"' in page.text
    assert "Not shown" not in page.text

    browser.click(number_of(page.text, "Gift"))
    browser.click(number_of(page.text, "In a shadow"))
    browser.click(number_of(page.text, "Press"))  # Far down, in a frame of another site.
    after = browser.read().text
    assert 'checkbox "Gift" (checked)' in after
    assert "\nshadow\n" in after
    assert 'button "Pressed"' in after

    assert browser.click(number_of(page.text, "Next")).title == "Second"
    browser.read()
    assert failure(browser.click, number_of(page.text, "Gift")).code == "element_not_found"
    assert browser.back().title == "Shop"


def test_text_stays_text(browser):
    browser.type(f"{HOSTILE}\nline two", into="#letter")
    browser.type("Large", into="#size")
    browser.type("2027-01-31", into="#day")
    values = browser.evaluate("(...ids) => ids.map(id => document.getElementById(id).value)", "letter", "size", "day")
    assert values == [f"{HOSTILE}\nline two", "l", "2027-01-31"]
    assert browser.evaluate("async given => given", {"text": HOSTILE}) == {"text": HOSTILE}
    assert browser.evaluate("document.title = '🙂'.slice(1)") == "?"
    assert failure(browser.click, HOSTILE).code == "invalid_argument"
    assert failure(browser.navigate, "javascript:alert(1)").code == "invalid_argument"

    page = browser.type(HOSTILE, into="#name", submit=True)
    assert parse_qs(urlsplit(page.url).query) == {"name": [HOSTILE]}


def test_keys_the_wheel_and_screenshots(browser):
    browser.type("", into="#name")
    assert browser.evaluate("document.forms[0].name.value") == ""
    browser.type("gone")
    for keys in ("ctrl+a", "Shift+x", "+"):
        browser.press(keys)
    assert browser.evaluate("document.forms[0].name.value") == "X+"
    assert "Enter" in failure(browser.press, "Entr").message

    top = browser.screenshot()
    browser.scroll(500)
    assert browser.evaluate("scrollY") == 500
    assert size_of(top) == (1280, 720)
    assert browser.screenshot() != top
    assert size_of(browser.screenshot(full_page=True))[1] > 3000


def test_dialogs_new_tabs_and_late_navigations_are_followed(browser):
    assert browser.click("#empty").notes == ["A dialog (confirm) was dismissed: Empty the basket?"]
    browser.click("#empty", confirm=True)
    assert browser.evaluate("greeting.textContent") == "true"
    assert browser.click("#popup").title == "Second"
    assert browser.back().title == "Shop"
    assert browser.click("#later").title == "Second"


def test_each_failure_names_its_cause(browser):
    assert 'covered by <div id="veil"' in failure(browser.click, "#under").message
    assert "is disabled" in failure(browser.click, "#off").message
    assert "outside the window" in failure(browser.click, (5000, 1)).message
    assert '["Small","Large"]' in failure(browser.type, "Huge", into="#size").message
    assert "takes no text" in failure(browser.type, "a", into="h1").message
    assert "ReferenceError: nothing" in failure(browser.evaluate, "nothing").message
    assert "JSON can hold" in failure(browser.evaluate, "window").message
    assert "ERR_CONNECTION_REFUSED" in failure(browser.navigate, "http://localhost:8001/").message
    assert browser.navigate(f"{SITE}missing").status == 404


def test_a_page_that_hangs_or_crashes_costs_no_more_than_its_tab(hosted, browser):
    assert failure(browser.evaluate, "while (true) {}", timeout=2).code == "browser_timeout"
    assert browser.navigate(SITE).title == "Shop"

    hosted.exec(["pkill", "-KILL", "--full", "chromium-headless-shell --type=renderer"]).check()
    with suppress(errors.BrowserError):  # It fails if it is under way when the news comes.
        assert "crashed" in browser.read().notes[0]
    assert browser.navigate(SITE).title == "Shop"
