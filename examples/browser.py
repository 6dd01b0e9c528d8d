"""Drive the browser of a box, by actions and then with Playwright.

First: boxwright up --preset browser; eval "$(boxwright env)"; pip install playwright
"""

from pathlib import Path

from playwright.sync_api import sync_playwright

from boxwright.sdk import Client

PAGE = """<title>Greeter</title>
<form onsubmit="greeting.textContent = `Hello, ${who.value}!`; return false"><label>Name <input id=who></label></form>
<h1 id=greeting></h1>"""

with Client() as client, client.boxes.create(image_ref="browser", ttl="30m") as box:
    box.files.write("/srv/index.html", PAGE)
    box.browser.navigate("file:///srv/index.html", timeout=300)  # Without KVM, the first page is slow.
    box.browser.type("Ada", into="#who", submit=True)
    print(box.browser.read().text)
    Path("greeter.png").write_bytes(box.browser.screenshot())

    with sync_playwright() as playwright:
        chromium = playwright.chromium.connect_over_cdp(box.browser.endpoint(), timeout=300_000)
        page = chromium.contexts[0].pages[0]  # The tab that the actions used.
        print("Playwright sees:", page.inner_text("h1", timeout=300_000))
