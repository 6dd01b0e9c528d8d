"""Puts the gateway together, and runs it."""

import argparse
import asyncio
import contextlib
import ctypes
import gc
import logging
import resource
import signal
import sys
from pathlib import Path

import uvloop
from aiohttp import web

from boxwright.crds.resource import build_models
from boxwright.crds.settings import Settings, SettingsError
from boxwright.gateway.access.authentication import Authenticator
from boxwright.gateway.access.authorization import Authorizer
from boxwright.gateway.access.gate import Gate
from boxwright.gateway.access.writer import Writer
from boxwright.gateway.approvals.reconciler import ApprovalReconciler
from boxwright.gateway.approvals.service import Approvals
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.guests import Guests
from boxwright.gateway.boxes.ports import Ports
from boxwright.gateway.boxes.service import Boxes
from boxwright.gateway.boxes.transitions import Transitions
from boxwright.gateway.boxlite.app import add_boxlite_api
from boxwright.gateway.builds.contexts import Contexts
from boxwright.gateway.builds.driver import Driver
from boxwright.gateway.builds.run import Means
from boxwright.gateway.builds.service import Builds
from boxwright.gateway.e2b.app import E2b
from boxwright.gateway.images.catalog import Catalog
from boxwright.gateway.images.loading import Loader
from boxwright.gateway.images.logins import Logins
from boxwright.gateway.listener import listen
from boxwright.gateway.named_secrets import NamedSecrets
from boxwright.gateway.nodes import Nodes
from boxwright.gateway.rest.app import add_rest_api
from boxwright.gateway.services import Services
from boxwright.gateway.signing import Signer
from boxwright.gateway.snapshot_files import SnapshotFiles
from boxwright.gateway.snapshots import Snapshots
from boxwright.gateway.ssh.host_keys import HostKeys
from boxwright.gateway.ssh.server import SshServer
from boxwright.gateway.ssh.service import Ssh
from boxwright.gateway.tools.loopback import Loopback
from boxwright.gateway.tunnels.service import Tunnels
from boxwright.gateway.tunnels.web import WebTunnels
from boxwright.gateway.volumes.helpers import Helpers
from boxwright.gateway.volumes.service import Volumes
from boxwright.kube import Cluster, KubeError
from boxwright.kube.broker_client import BrokerClient, Certificate
from boxwright.monitoring.audit import omit_arguments
from boxwright.monitoring.logs import log_as_json
from boxwright.monitoring.server import monitored

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


async def serve(settings: Settings, token_file: Path) -> None:
    if not settings.audit.arguments:
        omit_arguments()
    # Access checks have connections of their own, so that a flood of other calls cannot hold them up.
    async with (
        monitored(settings.monitoring.host, settings.monitoring.port) as ready,
        await Cluster.connect() as cluster,
        await Cluster.connect() as checks,
    ):
        broker = BrokerClient(cluster, settings, token_file)
        certificate = Certificate(broker, server=False)
        nodes = Nodes(cluster, settings, certificate)
        directory = Directory(cluster)
        guests = Guests(directory, nodes)
        boxes, ports = Boxes(cluster, directory, guests), Ports(directory, guests)
        signer = Signer(cluster, settings.system_namespace)
        tunnels = Tunnels(cluster, directory, ports, signer, settings)
        snapshots, loader = Snapshots(cluster), Loader(cluster, nodes, settings)
        helpers = Helpers(directory, boxes, guests)
        # Whoever wrote an Image's `build` had the right to make its box.
        build_writer = Writer(cluster, "boxwright:builds", may_exec=True, may_restore=False)
        means = Means(cluster, build_writer, boxes, guests, nodes, loader, Contexts(cluster, helpers))
        driver = Driver(means, directory, settings)
        services = Services(
            gate=Gate(cluster, Authenticator(checks, settings.system_namespace), Authorizer(checks)),
            signer=signer,
            directory=directory,
            boxes=boxes,
            approvals=Approvals(cluster, directory),
            transitions=Transitions(boxes, snapshots, directory, guests),
            snapshots=snapshots,
            secrets=NamedSecrets(cluster),
            snapshot_files=SnapshotFiles(cluster, snapshots, nodes, loader),
            images=Catalog(cluster, directory, loader, settings.system_namespace),
            builds=Builds(means, directory, driver),
            logins=Logins(cluster),
            loopback=Loopback(),
            tunnels=tunnels,
            volumes=Volumes(cluster, helpers),
            ssh=Ssh(SshServer(directory, boxes, guests, ports), HostKeys(broker), settings.gateway, settings.ssh),
        )
        web_tunnels = WebTunnels(tunnels.table, tunnels.links, tunnels.urls, services.gate)
        app = web.Application(middlewares=[E2b(services).route, web_tunnels.route])
        add_rest_api(app, services)
        add_boxlite_api(app, services)
        for_tools = web.Application()
        add_rest_api(for_tools, services, services.loopback.admit)

        async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
            stack.push_async_callback(broker.close)
            stack.push_async_callback(helpers.close)
            await stack.enter_async_context(services.loopback.serving(for_tools))
            for part in (directory, guests, services.gate):
                tasks.create_task(part.run())
            if not settings.node.socket_dir:
                tasks.create_task(certificate.keep_fresh())
            await services.gate.authenticator.wait_for_policy()
            await directory.synced.wait()
            tasks.create_task(driver.run())
            tasks.create_task(tunnels.table.run())
            await tunnels.table.synced.wait()
            tasks.create_task(services.ssh.run())
            tasks.create_task(ApprovalReconciler(cluster, directory, guests).run())
            gc.freeze()  # Spares each full collection a walk through every module.
            await listen(app, cluster, settings, ready)


async def _until_signalled(settings: Settings, token_file: Path) -> None:
    serving = asyncio.create_task(serve(settings, token_file))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await serving


def _keep_freed_buffers() -> None:
    """By default malloc returns them to the kernel, and then each page of a transfer faults in anew."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m boxwright.gateway", description="Run the Boxwright gateway.")
    parser.add_argument("--settings", type=Path, required=True, metavar="FILE", help="the installation's settings")
    parser.add_argument("--token-file", type=Path, required=True, help="holds the token to show the operator")
    arguments = parser.parse_args()
    log_as_json("gateway")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    _keep_freed_buffers()
    build_models()
    try:
        uvloop.run(_until_signalled(Settings.load(arguments.settings), arguments.token_file))
    except* (SettingsError, KubeError, OSError) as failures:
        logging.critical("%s", failures.exceptions[0])
        sys.exit(1)
