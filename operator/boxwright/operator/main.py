"""Puts the operator together, and runs it."""

import argparse
import asyncio
import gc
import logging
import socket
import sys
from pathlib import Path

import uvloop

from boxwright.crds.resource import build_models
from boxwright.crds.settings import Settings, SettingsError
from boxwright.kube import Cluster, Events, KubeError
from boxwright.monitoring.logs import log_as_json
from boxwright.monitoring.server import monitored
from boxwright.operator import MANAGER
from boxwright.operator.boxes.placed import PlacedBoxReconciler
from boxwright.operator.boxes.reconciler import BoxReconciler
from boxwright.operator.broker.server import BrokerServer
from boxwright.operator.election import DeposedError, Election
from boxwright.operator.feed import Feed
from boxwright.operator.images import ImageController
from boxwright.operator.images.controller import resolver_for_broker
from boxwright.operator.metrics import Metrics
from boxwright.operator.moves.controller import MoveController
from boxwright.operator.quotas.keeper import Quotas
from boxwright.operator.snapshots import SnapshotReconciler
from boxwright.operator.tunnels.reconciler import TunnelReconciler
from boxwright.operator.view import View
from boxwright.operator.volumes.bindings import Bindings
from boxwright.operator.volumes.reconciler import VolumeReconciler
from boxwright.operator.volumes.retention import Retention
from boxwright.operator.webhooks.outbox import Outboxes
from boxwright.operator.webhooks.reconciler import WebhookReconciler

log = logging.getLogger(__name__)


async def reconcile(cluster: Cluster, view: View, settings: Settings, outboxes: Outboxes) -> None:
    """What only the leader does."""
    events = Events(cluster, MANAGER)
    images = ImageController(cluster, view, settings, events)
    quotas = Quotas(cluster, view)
    retention = Retention(cluster, view.leases, settings)
    bindings = Bindings(view, retention, settings.volumes)
    volumes = VolumeReconciler(cluster, view, bindings, retention, events)
    boxes = BoxReconciler(cluster, view, images.resolver, events, quotas, bindings)
    placed = PlacedBoxReconciler(cluster, view, images.resolver, has_bucket=settings.bucket.name is not None)
    moves = MoveController(cluster, view, settings, events, boxes)
    snapshots = SnapshotReconciler(cluster, view)
    tunnels = TunnelReconciler(cluster, view, settings, events)
    webhooks = WebhookReconciler(cluster, view, settings, events, outboxes)
    metrics = Metrics(view)
    view.catch_up()
    queues = boxes.queue, placed.queue, snapshots.queue, volumes.queue, retention.queue
    async with asyncio.TaskGroup() as tasks:
        for part in (*queues, moves, images, tunnels, webhooks, quotas, metrics, events):
            tasks.create_task(part.run())


async def operate(settings: Settings) -> None:
    """What every replica does."""
    async with (
        monitored(settings.monitoring.host, settings.monitoring.port) as ready,
        await Cluster.connect() as cluster,
    ):
        view, namespace = View(), settings.system_namespace
        broker = BrokerServer(cluster, view, settings, resolver_for_broker(cluster, view, settings), ready)
        feed = Feed(cluster, view, namespace)
        outboxes = Outboxes(view)
        seat = f"{socket.gethostname()}:{settings.broker.port}"
        election = Election(cluster, view.leases, namespace, seat, settings.operator.lease_seconds)

        async def lead() -> None:
            await ready.wait()  # Only the broker's port makes the seat ours.
            log.info("Serving nodes at %s", settings.broker.url)
            await election.win()
            async with asyncio.TaskGroup() as term:
                term.create_task(election.hold())
                await feed.refresh()
                await reconcile(Cluster(cluster.connection.fenced(election.turn)), view, settings, outboxes)

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(feed.follow())]
            await feed.filled.wait()
            outboxes.open()
            tasks += [group.create_task(broker.run()), group.create_task(lead())]

            async def stop() -> None:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                await election.resign()

            await feed.run_kopf(on_stop=stop)
            await stop()


def _run_until_stopped(settings: Settings) -> None:
    while True:
        try:
            return uvloop.run(operate(settings))
        except* DeposedError:
            log.warning("Lost the Lease, and starting over as a standby")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m boxwright.operator", description="Run the Boxwright operator.")
    parser.add_argument("--settings", type=Path, required=True, metavar="FILE", help="the installation's settings")
    arguments = parser.parse_args()
    log_as_json("operator")
    logging.getLogger("kopf").setLevel(logging.WARNING)  # It would log a line for every event.
    build_models()
    gc.freeze()  # Or each full collection walks all the imported code, in the middle of some placement.
    gc.set_threshold(50_000)  # The view is most of the heap, and holds no cycles.
    try:
        _run_until_stopped(Settings.load(arguments.settings))
    except* (SettingsError, KubeError, OSError) as failures:
        log.critical("%s", failures.exceptions[0])
        sys.exit(1)
