"""How much sooner a preset's new box is usable than one whose app starts cold: `python -m benchmarks.warm_presets`.

Run it as root. Each sample lasts from the call that creates a box to the end of its first use. The cold box has the
same image and size, and is restored from a template too, so it adds only the start of the app.
"""

import argparse
import asyncio
import statistics
import struct
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import yaml

from benchmarks.timing import PAUSE_SECONDS, expect, timed
from boxwright.local.presets import RECIPES
from boxwright.node.vmm.choice import choose_vmm
from boxwright.sdk import AsyncBox, AsyncClient
from tests.support.whole_cluster import whole_cluster

PATIENCE_SECONDS = 3600


@dataclass(frozen=True)
class Row:
    preset: str
    label: str
    use: Callable[[AsyncBox], Awaitable[None]]
    cold: dict[str, Any] | None = None
    """The cold box's settings. Unless given, it runs the preset's `start` itself."""


async def show_a_page(box: AsyncBox) -> None:
    page = await box.browser.navigate("data:text/html,<script>document.title = 6 * 7</script>", timeout=600)
    expect(page.title, "42", "the page's title")


async def see_the_desktop(box: AsyncBox) -> None:
    png = await box.desktop.screenshot()
    expect(struct.unpack_from(">II", png, 16), (1024, 768), "the screenshot's size")


ROWS = [
    Row("browser", "Chromium shows a page", show_a_page),
    Row("browser", "The same, against a cold start of Chromium alone", show_a_page, cold={"command": []}),
    Row("desktop", "The first screenshot", see_the_desktop, cold={"command": []}),
]


def starting_anew(preset: str) -> dict[str, Any]:
    start = yaml.safe_load((RECIPES / preset / "options.yaml").read_text())["start"]
    return {"command": ["env", *start["command"]], "readiness": start["readiness"]}  # The same would be restored.


async def sample(client: AsyncClient, row: Row, settings: dict[str, Any]) -> float:
    await asyncio.sleep(PAUSE_SECONDS)
    creating, box = await timed(client.boxes.create(image_ref=row.preset, wait=PATIENCE_SECONDS, **settings))
    async with box:
        using, _ = await timed(row.use(box))
    return creating + using


async def measure(client: AsyncClient, row: Row, rounds: int) -> str:
    ways = {}, row.cold or starting_anew(row.preset)
    await sample(client, row, {})  # The first one waits for the image and its templates.
    samples = [[await sample(client, row, settings) for settings in ways] for _ in range(rounds)]
    warm, cold = map(statistics.median, zip(*samples, strict=True))
    return f"| `{row.preset}` | {row.label} | {warm:,.0f} | {cold:,.0f} | {cold / warm:.1f} |"


async def run(url: str, api_key: str, rows: list[Row], rounds: int) -> None:
    print(f"| On {choose_vmm('auto').label} | Until | New box, ms | Cold, ms | Times sooner |\n|---|---|---|---|---|")
    async with AsyncClient(url=url, api_key=api_key) as client:
        for row in rows:
            print(await measure(client, row, rounds), flush=True)


def main() -> None:
    presets = sorted({row.preset for row in ROWS})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=presets)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for preset in [options.only] if options.only else presets:
        with whole_cluster(presets=[preset]) as cluster:
            asyncio.run(
                run(cluster.url, cluster.api_key, [row for row in ROWS if row.preset == preset], options.rounds)
            )


if __name__ == "__main__":
    main()
