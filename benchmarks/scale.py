"""Many Boxes over many simulated nodes, against the real API server, operator and gateway."""

import argparse
import asyncio
import os
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TypeVar

import uvloop
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import report
from benchmarks.contenders import IMAGE
from benchmarks.simulated_nodes import SimulatedNodes
from boxwright.crds.box import Box, BoxStatus, ResolvedImage
from boxwright.crds.resource import reconciling, settle
from boxwright.kube import Cluster
from boxwright.operator import MANAGER
from boxwright.operator.boxes.ids import new_id
from tests.support.images import Image, busybox, write_layout
from tests.support.whole_cluster import WholeCluster, whole_cluster

T = TypeVar("T")

NAMESPACES = 10
CLIENTS = 32  # As many as the operator has workers.
BARE_WRITES = 1000
SETTLING_SECONDS, IDLE_SECONDS = 30, 75  # The second is longer than a watch lasts.
PROGRAMS = "operator", "gateway", "kube-apiserver", "etcd"


async def each_at_once(items: Iterable[T], call: Callable[[T], Awaitable[object]]) -> float:
    """How many a second."""
    remaining, started = list(items), time.monotonic()
    count = len(remaining)

    async def work() -> None:
        while remaining:
            await call(remaining.pop())

    await asyncio.gather(*(work() for _ in range(CLIENTS)))
    return count / (time.monotonic() - started)


async def until(check: Callable[[], object]) -> None:
    async with asyncio.timeout(1800):
        while not check():
            await asyncio.sleep(0.25)


def cpu_ms(cluster: WholeCluster) -> Counter[str]:
    running = {name: pid for name in PROGRAMS if (pid := cluster.pid(name))}
    fields = {name: Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for name, pid in running.items()}
    ticks = os.sysconf("SC_CLK_TCK")
    return Counter({name: (int(each[11]) + int(each[12])) * 1000 / ticks for name, each in fields.items()})


def memory_kib(cluster: WholeCluster) -> Counter[str]:
    statuses = {name: Path(f"/proc/{cluster.pid(name)}/status").read_text() for name in PROGRAMS}
    return Counter({name: int(text.split("RssAnon:")[1].split()[0]) for name, text in statuses.items()})


def writes(cluster: WholeCluster) -> Counter[str]:
    """By resource, as the API server counts them."""
    counts: Counter[str] = Counter()
    lines = cluster.api.http.get("/metrics").text.splitlines(keepends=True)
    for family in text_string_to_metric_families("".join(x for x in lines if x.startswith("apiserver_request_total"))):
        for sample in family.samples:
            if sample.labels["verb"] not in ("GET", "LIST", "WATCH"):
                counts[sample.labels["resource"]] += int(sample.value)
    return counts


def new_box(namespace: str, number: int) -> Box:
    return Box(metadata={"name": f"box-{number}", "namespace": namespace}, spec={"image": f"{IMAGE}:latest"})


async def bare_write_rate(cluster: WholeCluster, admin: Cluster, digest: str) -> float:
    """The operator's write, with its rights, by a client that decides nothing. No node has the name in it."""
    image = ResolvedImage(reference=f"{IMAGE}:latest", repository=IMAGE, digest=digest, manifest_digest=digest)
    conditions = settle(reconciling("Placed", f"Placed on nowhere, with {IMAGE}@{digest}."), [], 1)
    status = BoxStatus(node_name="nowhere", image=image, observed_generation=1, conditions=conditions)
    await each_at_once((new_box("default", number) for number in range(BARE_WRITES)), admin.create)
    boxes = await admin.list(Box, "default")
    async with await Cluster.connect(cluster.kubeconfig_for("boxwright-operator")) as client:
        rate = await each_at_once(
            boxes, lambda box: client.apply_status(box, status.replace(id=new_id()), manager=MANAGER, guard=True)
        )
    await each_at_once(boxes, admin.delete)
    return rate


async def measure(cluster: WholeCluster, count: int, node_count: int, digest: str) -> dict[str, float]:
    """The boxes are made while the operator is stopped, so that its rate is not that of their creation."""
    cluster.stop("node-1")
    cluster.api.http.delete("/api/v1/nodes/node-1")
    for number in range(NAMESPACES):
        cluster.api.create("/api/v1/namespaces", {"metadata": {"name": f"team-{number}"}})
    nodes, rows = SimulatedNodes(cluster, node_count, IMAGE, digest), {}
    async with await Cluster.connect(cluster.kubeconfig) as admin, asyncio.TaskGroup() as tasks:
        running = tasks.create_task(nodes.run())
        await asyncio.sleep(SETTLING_SECONDS / 2)
        memory, start_up = memory_kib(cluster), cpu_ms(cluster)["operator"]
        await asyncio.to_thread(cluster.stop, "operator")
        rows["API server alone: placement writes a second"] = await bare_write_rate(cluster, admin, digest)
        boxes = (new_box(f"team-{number % NAMESPACES}", number) for number in range(count))
        rows["API server alone: creates a second"] = await each_at_once(boxes, admin.create)

        cpu = cpu_ms(cluster) + Counter(operator=start_up)
        await asyncio.to_thread(cluster.start, "operator")
        await until(lambda: len(nodes.placed) == count)
        rows["Placements a second"] = (count - 1) / (max(nodes.placed.values()) - min(nodes.placed.values()))
        started = time.monotonic()
        nodes.may_report.set()
        await until(lambda: nodes.settled == count)
        rows["Boxes reported Ready a second, with the finalizer"] = count / (time.monotonic() - started)

        await asyncio.sleep(SETTLING_SECONDS)
        rows |= {f"CPU a box, ms: {name}": used / count for name, used in (cpu_ms(cluster) - cpu).items()}
        rows |= {f"Memory a box, KiB: {name}": used / count for name, used in (memory_kib(cluster) - memory).items()}
        before, cpu = await asyncio.to_thread(writes, cluster), cpu_ms(cluster)
        await asyncio.sleep(IDLE_SECONDS)
        idle = await asyncio.to_thread(writes, cluster) - before
        rows["Idle: Lease renewals a second"] = idle.pop("leases", 0) / IDLE_SECONDS
        rows["Idle: other writes"] = idle.total()
        rows |= {f"Idle: writes to {resource}": number for resource, number in idle.items()}
        for name, used in (cpu_ms(cluster) - cpu).items():
            rows[f"Idle: percent of a CPU: {name}"] = used / 10 / IDLE_SECONDS
        running.cancel()
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--boxes", type=int, nargs="+", default=[1000, 10_000], help="one new cluster for each count")
    parser.add_argument("--nodes", type=int, default=200)
    arguments = parser.parse_args()
    samples: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        layout = write_layout(Path(folder, "image"), Image([busybox()], architecture="amd64"))
        settings = {"layouts": {IMAGE: str(layout.folder)}, "presets": {"base": f"{IMAGE}:latest"}}
        for count in arguments.boxes:
            with whole_cluster(settings=settings) as cluster:
                for row, value in uvloop.run(measure(cluster, count, arguments.nodes, layout.digest)).items():
                    samples.setdefault(row, {})[f"{count} boxes"] = [value]
    report.show(report.summarise(samples, {f"{count} boxes": f"{arguments.nodes} nodes" for count in arguments.boxes}))


if __name__ == "__main__":
    main()
