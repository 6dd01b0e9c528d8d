"""A box's whole life through each interface, with a small image and with a large one. It needs no peer and no KVM."""

import os
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from benchmarks import report
from benchmarks.contenders import IMAGE
from benchmarks.timing import expect
from benchmarks.ways import WAIT, Way, all_ways
from boxwright.sdk import Client
from tests.support.images import Image, busybox, file, write_layout
from tests.support.whole_cluster import whole_cluster

T = TypeVar("T")
Samples = dict[str, dict[str, list[float]]]

ROUNDS = 3
LARGE_FILES, LARGE_FILE_BYTES = 100_000, 20_000
MEMORY_MIB = {"small": 512, "large": 4096}
PATH = "/tmp/note"


def write_images(folder: Path) -> dict[str, Path]:
    files = [file(f"data/{number // 100}/{number}", os.urandom(LARGE_FILE_BYTES)) for number in range(LARGE_FILES)]
    images = {"small": [busybox()], "large": [busybox(), files]}
    return {
        name: write_layout(folder / name, Image(layers, env=["PATH=/bin"], compression="plain")).folder
        for name, layers in images.items()
    }


def live_once(way: Way, samples: Samples) -> None:
    """Whatever starts a VM is timed until a command has read back what the box should hold."""
    box, child, copy, snapshot = (f"{role}-{secrets.token_hex(4)}" for role in ("box", "fork", "copy", "snapshot"))
    text = secrets.token_hex(500) + "\n"

    def timed(row: str, call: Callable[..., T], *arguments: str, then: tuple[str, str, str] | None = None) -> T:
        started = time.perf_counter()
        result = call(*arguments)
        if then:
            expect(way.run(*then[:2]), then[2], f"{way.name}'s output after {row!r}")
        samples[f"{way.image}: {row}, ms"][way.name].append((time.perf_counter() - started) * 1000)
        time.sleep(0.5)
        return result

    timed("create to first command", way.create, box, then=(box, "echo first", "first\n"))
    timed("command", way.run, box, "true")
    timed("write 1 KB", way.write, box, PATH, text)
    if hasattr(way, "read"):
        expect(timed("read 1 KB", way.read, box, PATH), text, f"{way.name}'s file")
    timed("snapshot", way.snapshot, box, snapshot)
    timed("restore to first command", way.restore, snapshot, copy, then=(copy, f"cat {PATH}", text))
    timed("fork to first command", way.fork, box, child, then=(child, f"cat {PATH}", text))
    if hasattr(way, "pause"):
        timed("pause", way.pause, box)
        timed("resume to first command", way.resume, box, then=(box, f"cat {PATH}", text))
    for each in (child, copy, box):
        timed("delete", way.delete, each)


def main() -> None:
    samples: Samples = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        layouts = {f"{IMAGE}-{name}": str(path) for name, path in write_images(Path(folder)).items()}
        budget = {"cpus": 100, "memory": "1Ti", "disk": "10Ti"}
        settings = {"layouts": layouts, "presets": {"base": f"{IMAGE}-small:latest"}, "node": {"budget": budget}}
        with whole_cluster(settings=settings) as cluster:
            os.environ.update(cluster.home.client_variables())
            for image, memory_mib in MEMORY_MIB.items():
                with Client() as client, all_ways(cluster, image, memory_mib) as ways:
                    started = time.perf_counter()
                    client.images.pull(f"{IMAGE}-{image}:latest", name=image, wait=WAIT)
                    samples[f"{image}: unpack the image, ms"]["SDK"].append((time.perf_counter() - started) * 1000)
                    live_once(ways[0], defaultdict(lambda: defaultdict(list)))  # It builds the template.
                    for way in ways * ROUNDS:
                        live_once(way, samples)
    report.show(report.summarise(samples, {way.name: f"{ROUNDS} rounds" for way in ways}))


if __name__ == "__main__":
    main()
