"""Browsers are very slow under emulation. So `box` is for what needs a VM, and the rest runs on the host, in `hosted`.

Both live in a small internet of their own.
"""

from pathlib import Path

import pytest

from boxwright.local.artifacts import ensure_artifacts
from boxwright.local.home import default_cache
from boxwright.sdk import Client
from tests.support.clients import node_packages
from tests.support.network import RESOLVER, isolated_world
from tests.support.origin import ORIGIN_CA, web_origin
from tests.support.presets import preset_cluster
from tests.support.waiting import eventually
from tests.test_presets.test_browser import playwright_image
from tests.test_presets.test_browser.driving import PUPPETEER, SITE
from tests.test_presets.test_browser.on_host import on_host
from tests.test_sdk.fixtures import no_ambient_cluster  # noqa: F401


@pytest.fixture(scope="package")
def layouts():
    artifacts = ensure_artifacts(default_cache(), presets=["browser"])
    return {"browser": artifacts.presets["browser"].layout, "playwright": playwright_image.build(artifacts.base_image)}


@pytest.fixture(scope="package")
def world(layouts):
    node_packages(PUPPETEER.parent)  # Nothing can be downloaded from inside.
    with isolated_world() as made, made.node.inside():
        made.resolver.names |= {"api.test": ["203.0.113.10"]}
        yield made


@pytest.fixture(scope="package")
def origin(world, tmp_path_factory):
    with web_origin(world, tmp_path_factory.mktemp("repositories")) as running:
        yield running


@pytest.fixture(scope="package")
def cluster(request, world):
    network = {"resolvers": [RESOLVER], "trustedCas": [ORIGIN_CA], "workers": 1}
    with preset_cluster(request, "browser", settings={"network": network}) as started:
        yield started


@pytest.fixture(scope="package")
def client(cluster):
    with Client(url=cluster.url, api_key=cluster.api_key) as client:
        yield client


@pytest.fixture(scope="package")
def box(client):
    box = client.boxes.create(image_ref="browser", idle_timeout=None, wait=3000)
    for page in Path(__file__).with_name("site").iterdir():
        box.files.write(f"/srv/{page.name}", page.read_bytes())
    box.exec(["python", "-m", "http.server", "8000"], cwd="/srv", background=True)
    box.wait_for_port(8000, timeout=300)
    return box


@pytest.fixture(scope="package")
def hosted(world, layouts):
    with on_host(layouts["browser"]) as hosted:
        hosted.exec(["sh", "-c", "boxwright-browser serve >/dev/null 2>&1 &"])
        hosted.exec(["sh", "-c", "python -m http.server 8000 -d /srv >/dev/null 2>&1 &"])
        eventually(lambda: hosted.exec(["sh", "-c", f"boxwright-browser ready && curl {SITE}"]).exit_code == 0)
        yield hosted


@pytest.fixture
def browser(hosted):
    hosted.browser.navigate(SITE)
    return hosted.browser
