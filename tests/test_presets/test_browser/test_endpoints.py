"""Stock clients, on the host, drive browsers that run there too."""

import json

import pytest
from playwright.sync_api import Error, sync_playwright

from tests.support.clients import run_node
from tests.support.waiting import eventually
from tests.test_presets.test_browser.driving import PATIENCE_MS, PUPPETEER, SITE, firefox_tab
from tests.test_presets.test_browser.on_host import on_host


def test_playwright_keeps_its_url_across_a_crash_of_chromium(hosted):
    endpoint = hosted.browser.endpoint()
    hosted.exec(["pkill", "-KILL", "--full", "chromium-headless-shell --remote-debugging-port"]).check()
    with sync_playwright() as playwright:
        page = playwright.chromium.connect_over_cdp(endpoint, timeout=PATIENCE_MS).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto(SITE)
        page.get_by_label("Name").fill("Ada")
        page.get_by_text("Greet").click()
        assert page.inner_text("#greeting") == "Hello, Ada!"
        assert page.evaluate("text => text + text", "x" * 2_500_000) == "x" * 5_000_000  # Over a usual frame limit.
    assert "started again" in hosted.browser.navigate(SITE).notes[-1]


@pytest.mark.parametrize(
    ("engine", "protocol", "product"), [("chromium", "cdp", "chrome"), ("firefox", "webDriverBiDi", "firefox")]
)
def test_puppeteer(hosted, engine, protocol, product):
    seen = json.loads(
        run_node(PUPPETEER, {"ENDPOINT": hosted.browser.endpoint(engine), "PROTOCOL": protocol, "PAGE": SITE})
    )
    assert product in seen.pop("version").lower()
    assert seen == {"greeting": "Hello, Adaold!", "format": "PNG"}


async def test_a_client_that_vanishes_leaves_firefox_free_for_the_next(hosted):
    async with firefox_tab(hosted) as tab:
        await tab.navigate(SITE)
    async with firefox_tab(hosted) as tab:
        assert await tab.evaluate("document.title") == "Shop"


def test_playwrights_image_serves_each_engine(world, layouts):
    with (
        on_host(layouts["playwright"], PLAYWRIGHT_BROWSERS_PATH="/ms-playwright", NPM_CONFIG_OFFLINE="true") as own,
        sync_playwright() as playwright,
    ):
        endpoint = own.browser.playwright_endpoint()
        assert own.browser.playwright_endpoint().endswith(endpoint[-33:])
        page = playwright.chromium.connect(endpoint, headers={"Host": "gateway.test"}).new_page()
        page.goto("data:text/html,<script>document.title = 6 * 7</script>", timeout=PATIENCE_MS)
        assert page.title() == "42"
        with pytest.raises(Error, match="400"):
            playwright.chromium.connect(endpoint[:-32])
        for engine in (playwright.firefox, playwright.webkit):  # The stand-in lacks them, and the server says so.
            with pytest.raises(Error, match=f"doesn't exist at /ms-playwright/{engine.name}-"):
                engine.connect(endpoint)


def test_no_page_can_drive_a_browser(browser):
    opens = """port => new Promise(done => Object.assign(
        new WebSocket(`ws://127.0.0.1:${port}`), {onopen: () => done(true), onerror: () => done(false)}))"""
    assert [browser.evaluate(opens, port) for port in (9222, 9223)] == [False, False]


def test_the_server_comes_back_when_it_is_killed(hosted):
    hosted.exec(["pkill", "-KILL", "--full", "boxwright_browser"]).check()
    eventually(lambda: hosted.exec(["boxwright-browser", "ready"]).exit_code)
    assert hosted.browser.navigate(SITE, timeout=600).title == "Shop"
