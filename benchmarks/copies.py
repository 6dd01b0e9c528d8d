"""Small, large and many files, in and out, through the SDK and through the CLI. It needs no peer and no KVM."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks import report
from benchmarks.contenders.boxwright import Boxwright
from benchmarks.timing import timed

BOX, INSIDE = "copies", "/root/copy"


def _small_file(folder: Path) -> None:
    (folder / "file").write_bytes(os.urandom(1000))


def _large_file(folder: Path) -> None:
    with (folder / "file").open("wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(1000))


def _many_files(folder: Path) -> None:
    for number in range(100_000):
        (parent := folder / "tree" / str(number // 100)).mkdir(parents=True, exist_ok=True)
        (parent / str(number)).write_bytes(os.urandom(1000))


# What to make, and how many samples to take.
CASES: dict[str, tuple[Callable[[Path], None], int]] = {
    "1 KB": (_small_file, 10),
    "1 GB": (_large_file, 1),
    "100,000 files of 1 KB": (_many_files, 1),
}


class Cli:
    """Copies as `Boxwright` does, with one run of the program each time."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._environment = {**os.environ, **variables}

    async def copy_in(self, box: str, source: Path, destination: str) -> None:
        self._copy(source, f"{box}:{destination}")

    async def copy_out(self, box: str, source: str, destination: Path) -> None:
        self._copy(f"{box}:{source}", destination)

    def _copy(self, *paths: str | Path) -> None:
        program = Path(sys.executable).with_name("boxwright")
        subprocess.run([program, "cp", "-n", "default", *paths], env=self._environment, check=True)


async def measure(scratch: Path, layout: Path) -> report.Report:
    (scratch / "home").mkdir()
    sdk = Boxwright(scratch / "home", layout)
    sdk.wanted_vmm = "auto"
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    try:
        await sdk.start()
        await sdk.create_and_run(BOX, ["/bin/true"])
        ways = {"SDK": sdk, "CLI": Cli(sdk.variables)}
        for case, (make, count) in CASES.items():
            print(f"Copying {case}", flush=True)
            (folder := scratch / "files").mkdir()
            make(folder)
            (source,) = folder.iterdir()
            for name, way in [*ways.items()] * count:
                samples[f"{case} in, ms"][name].append((await timed(way.copy_in(BOX, source, INSIDE)))[0])
                samples[f"{case} out, ms"][name].append((await timed(way.copy_out(BOX, INSIDE, folder / "copy")))[0])
                subprocess.run(["diff", "--recursive", "--brief", source, folder / "copy"], check=True)
                subprocess.run(["rm", "--recursive", folder / "copy"], check=True)
                sdk.boxes.ref(BOX).files.remove(INSIDE, recursive=True)
            shutil.rmtree(folder)
        return report.summarise(samples, dict.fromkeys(ways, sdk.version()))
    finally:
        await sdk.stop()
