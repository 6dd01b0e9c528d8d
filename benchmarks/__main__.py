import argparse
import asyncio
import json
import pkgutil
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import copies, measurements, report
from benchmarks.clients import measure_clients
from benchmarks.contenders.boxwright import Boxwright
from benchmarks.creates import write_unseen_images
from benchmarks.density import measure_density
from benchmarks.network import small_internet
from benchmarks.saves import measure_saves
from tests.support.images import Image, busybox, write_layout

# Ours goes last, so that whatever wear a contender leaves counts against us.
CONTENDERS = {
    "boxlite": "benchmarks.contenders.boxlite:BoxLite",
    "microsandbox": "benchmarks.contenders.microsandbox:Microsandbox",
    "boxwright": "benchmarks.contenders.boxwright:Boxwright",
}
GROUPS = ["create", "spare", "unseen", "burst", "traffic", "network", "fork", "save", "clients", "density"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure Boxwright beside its peers.")
    parser.add_argument("--boxes", type=positive, default=10, help="how many boxes to measure (default: 10)")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--rows", nargs="+", choices=GROUPS, default=GROUPS, help="the groups of rows to measure")
    parser.add_argument("--any-vmm", action="store_true", help="let Boxwright use emulation if there is no KVM")
    parser.add_argument("--copies", action="store_true", help="instead, time copies through the SDK and the CLI")
    parser.add_argument("--json", type=Path, help="also write the figures and their samples to this file")
    return parser.parse_args()


def save(arguments: argparse.Namespace, figures: report.Report) -> None:
    if arguments.json:
        arguments.json.write_text(json.dumps(figures, indent=2) + "\n")


async def compare(arguments: argparse.Namespace, scratch: Path, layout: Path) -> report.Report:
    samples: dict[str, dict[str, list[float]]] = defaultdict(dict)
    versions = {}
    # One at a time, so that no peer shares the machine with our control plane.
    for key in arguments.only if set(arguments.rows) - {"save", "clients", "density"} else ():
        (scratch / key).mkdir()
        contender = pkgutil.resolve_name(CONTENDERS[key])(scratch / key, layout)
        with measurements.leaving_no_process():
            try:
                print(f"Measuring {contender.name}", flush=True)
                await contender.start()
                for row, values in (await measurements.measure(contender, arguments.boxes, arguments.rows)).items():
                    samples[row][contender.name] = values
                versions[contender.name] = contender.version()
                save(arguments, report.summarise(samples, versions))  # A later contender may fail.
            finally:
                await contender.stop()
    if "save" in arguments.rows and "boxwright" in arguments.only:
        rows, versions[Boxwright.name] = await measure_saves(scratch, layout, arguments.boxes)
        samples |= {row: {Boxwright.name: values} for row, values in rows.items()}
    if "clients" in arguments.rows and "boxwright" in arguments.only:
        by_client, clients = await measure_clients(scratch, layout, arguments.boxes)
        samples, versions = samples | by_client, versions | clients
    if "density" in arguments.rows and "boxwright" in arguments.only:
        ours = Boxwright(scratch / "density", layout)
        try:
            await ours.start()
            samples |= {row: {ours.name: values} for row, values in (await measure_density(ours)).items()}
            versions[ours.name] = ours.version()
        finally:
            await ours.stop()
    return report.summarise(samples, versions)


def main() -> None:
    arguments = parse_arguments()
    if arguments.any_vmm:
        Boxwright.wanted_vmm = "auto"
    measurements.adopt_orphans()
    with small_internet(), tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as scratch:
        Path(scratch).chmod(0o711)  # VMMs run as other users.
        image = Image([busybox()], env=["PATH=/bin"], cmd=["sleep", "infinity"])
        if "unseen" in arguments.rows:
            write_unseen_images(Path(scratch), image)
        places = Path(scratch), write_layout(Path(scratch, "image"), image).folder
        figures = asyncio.run(copies.measure(*places) if arguments.copies else compare(arguments, *places))
    report.show(figures)
    save(arguments, figures)


main()
