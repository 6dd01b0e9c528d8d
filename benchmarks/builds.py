"""Dockerfile builds, on this host's VMM: `python -m benchmarks.builds [ROUNDS]`, as root.

Each round builds a new Image, so its cache starts empty. The builder's own template is made before the first.
"""

import asyncio
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.timing import PAUSE_SECONDS, expect, timed
from boxwright.node.vmm.choice import choose_vmm
from boxwright.sdk import AsyncClient
from tests.support.images import Image, busybox, write_layout
from tests.support.whole_cluster import WholeCluster, whole_cluster

BASE = "layouts.test/busybox"
DOCKERFILE = f"FROM {BASE}:latest\nRUN seq 1000 >/numbers\nCOPY word /\n"
FIRST, UNCHANGED, CHANGED = "First build", "Unchanged rebuild", "Rebuild after a change to the last step's file"


async def measure(client: AsyncClient, name: str, folder: Path, rows: dict[str, str]) -> dict[str, float]:
    """`rows` has the content of the copied file for each."""
    times = {}
    for row, word in rows.items():
        (folder / "word").write_text(word)
        await asyncio.sleep(PAUSE_SECONDS)
        times[row], _ = await timed(client.images.build(name, folder, dockerfile=DOCKERFILE, size="small"))
        async with await client.boxes.create(image_ref=name) as box:
            expect(await box.files.read_text("/word"), word, row)
    await client.images.remove(name)  # Its cache counts against the node's budget.
    return times


async def run(cluster: WholeCluster, folder: Path, rounds: int) -> None:
    samples: dict[str, list[float]] = defaultdict(list)
    async with AsyncClient(url=cluster.url, api_key=cluster.api_key) as client:
        await measure(client, "warm-up", folder, {FIRST: "warm"})
        for number in range(rounds):
            rows = {FIRST: f"one {number}", UNCHANGED: f"one {number}", CHANGED: f"two {number}"}
            for row, milliseconds in (await measure(client, f"app-{number}", folder, rows)).items():
                samples[row].append(milliseconds)
    medians = {row: statistics.median(values) for row, values in samples.items()}
    print(f"| On {choose_vmm('auto').label} | Median, ms |\n|---|---|")
    for row, median in medians.items():
        print(f"| {row} | {median:,.0f} |")
    print(f"\nAn unchanged rebuild takes {medians[UNCHANGED] / medians[FIRST]:.2%} of the first build.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as layout, tempfile.TemporaryDirectory() as context:
        write_layout(Path(layout), Image([busybox()]))
        with whole_cluster(presets=["builder"], settings={"layouts": {BASE: layout}}) as started:
            asyncio.run(run(started, Path(context), int(sys.argv[1]) if sys.argv[1:] else 3))
