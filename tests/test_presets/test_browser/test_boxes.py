"""Real boxes: their tunnels and tools, what a browser takes from its box, and what it must not share."""

import asyncio
import socket

import aiohttp
import pytest

from boxwright.sdk.tools import Policy, Toolbox
from tests.support.examples import run_example
from tests.test_presets.test_browser.driving import PATIENCE_SECONDS, SITE, firefox_tab, number_of, size_of

pytestmark = pytest.mark.timeout(3600)  # The first waits for the template.

LISTENER = "203.0.113.20", 8443
SCROLLED = "while (scrollY < 100) await new Promise(requestAnimationFrame)"  # Emulation may draw after `scroll` ends.
DRAW = """[
    Math.random(), crypto.randomUUID(),
    [...new Uint8Array(await crypto.subtle.exportKey(
        "raw", await crypto.subtle.generateKey({name: "AES-GCM", length: 128}, true, ["encrypt"])))].join(),
]"""


def client_random(listener):
    """Of the next TLS handshake. The keys come from the same generator."""
    with listener, listener.accept()[0] as connection:
        return connection.recv(43, socket.MSG_WAITALL)[11:]


async def status_of(url, **headers):
    async with aiohttp.ClientSession() as http:
        try:
            async with http.ws_connect(url, headers=headers):
                return 101
        except aiohttp.WSServerHandshakeError as refusal:
            return refusal.status


def test_the_example_uses_actions_and_then_playwright(cluster, box, tmp_path):
    printed = run_example("browser.py", cluster, cwd=tmp_path)
    assert '- heading "Hello, Ada!"' in printed
    assert "Playwright sees: Hello, Ada!" in printed
    assert size_of((tmp_path / "greeter.png").read_bytes()) == (1280, 720)


async def test_an_endpoint_admits_no_stranger(box):
    for engine in ("chromium", "firefox"):
        endpoint = box.browser.endpoint(engine)
        assert await status_of(endpoint) == 101
        assert await status_of(f"{endpoint.rpartition('.')[0]}.{'0' * 32}/") == 401
    assert {tunnel.visibility for tunnel in box.tunnels()} == {"Private"}


def test_a_model_can_browse_and_correct_its_mistakes(client, box):
    with Toolbox(client, Policy(groups=["browser"], all_boxes=True)) as tools:

        def call(action, **arguments):
            return tools.call(f"browser_{action}", {"box": box.name, "timeout": PATIENCE_SECONDS, **arguments})

        assert "Title: Shop" in call("navigate", url=SITE).text
        text = call("read").text
        call("type", element=number_of(text, "Name"), text="Ad")
        call("press", keys="a")
        call("click", element=number_of(text, "Greet"))
        call("scroll", down=100, x=10, y=10)
        assert call("evaluate", script=f"{SCROLLED}; [greeting.textContent, scrollY]").text == '["Hello, Ada!", 100]'
        assert size_of(call("screenshot").pictures[0].data) == (1280, 720)

        call("navigate", url="data:text/html,<script>for (let n = 0; n < 4000; n++) document.write(` ${n},`)</script>")
        text = call("read").text
        assert " 2000," not in text
        assert "browser_read with offset=8000" in text
        assert " 2000," in call("read", offset=8000).text
        assert "Title: Shop" in call("back").text

        assert "give element, selector, or x and y" in call("click").text
        missing = call("click", selector="#nothing")
        assert missing.is_error
        assert "Read the page again" in missing.text


async def test_two_boxes_draw_different_numbers_and_tls_keys(world, client, box):
    drawn, call = [], "void fetch('https://{}:{}/').catch(() => {{}}) ?? 0".format(*LISTENER)

    def listen():
        (listener := world.outside.listen(*LISTENER)).settimeout(PATIENCE_SECONDS)
        return asyncio.get_running_loop().run_in_executor(None, client_random, listener)

    for _ in range(2):
        with client.boxes.create(image_ref="browser", files=[{"path": "/page.html", "content": "<p>"}]) as new:
            new.browser.navigate("file:///page.html", timeout=PATIENCE_SECONDS)
            hello = listen()
            drawn += [*new.browser.evaluate(f"{call}; {DRAW}", timeout=PATIENCE_SECONDS), await hello]
            async with firefox_tab(new) as tab:
                await tab.navigate("file:///page.html")
                hello = listen()
                drawn += [*await tab.evaluate(f"({call}, {DRAW})"), await hello]
    assert len(set(drawn)) == len(drawn) == 16, drawn


async def test_both_browsers_trust_the_ca_of_a_secret_that_comes_later(origin, box):
    header = {"name": "Authorization", "prefix": "Bearer "}
    async with firefox_tab(box) as tab:
        box.update(secrets=[{"env": "TOKEN", "value": "the-value", "hosts": ["api.test"], "header": header}])
        await tab.navigate("https://api.test/simple/tiny/")
    assert box.browser.navigate("https://api.test/simple/tiny/", timeout=PATIENCE_SECONDS).status == 200
    assert [seen.headers["Authorization"] for seen in origin.seen] == ["Bearer the-value"] * 2


def test_chromium_is_sandboxed_and_has_room(box):
    box.browser.navigate(SITE, timeout=PATIENCE_SECONDS)
    renderer = box.exec(["pgrep", "--newest", "--full", "chromium-headless-shell --type=renderer"]).stdout.strip()
    status = dict(line.split(":", 1) for line in box.exec(["cat", f"/proc/{renderer}/status"]).stdout.splitlines())
    assert status["Uid"].split()[0] == "1000"
    assert len(status["NSpid"].split()) > 1
    assert int(box.exec("df --output=size -m /dev/shm | tail -n 1").stdout) > 900


def test_no_browser_has_called_anyone_unasked(world, box):
    assert set(world.resolver.asked) <= {"api.test"}
    assert box.metrics().egress.recent == []
