"""The gateway's road to node agents. `boxwright.crds.node_link` describes the exchange."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from pathlib import Path

from pydantic import ValidationError

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.core import Lease
from boxwright.crds.node_link import BUFFER_BYTES, Opened, Request, as_line, certified_name, read_pieces, socket_path
from boxwright.crds.node_report import LEASE_PREFIX, NodeReport
from boxwright.crds.settings import Settings
from boxwright.kube import Cluster
from boxwright.kube.broker_client import Certificate
from boxwright.protocol.client import Streams

_OPENING_SECONDS = 90
_CONNECTING_SECONDS = 10
_LONGEST_ANSWER = 64 << 10


class Nodes:
    def __init__(self, cluster: Cluster, settings: Settings, certificate: Certificate) -> None:
        self._cluster = cluster
        self._settings = settings
        self._certificate = certificate
        self._addresses: dict[str, tuple[str, int]] = {}

    async def open(self, node: str, request: Request) -> Streams:
        return (await self.ask(node, request))[1]

    async def archive(self, node: str, request: Request, failure: str) -> AsyncGenerator[bytes]:
        """The file that a node sends in answer. `failure` comes before its reason, if it refuses."""
        reader, writer = await self.open(node, request)
        try:
            if refusal := Opened.model_validate_json(await reader.readline()).refusal:
                raise ApiError(Reason.INVALID_STATE, f"{failure}: {refusal}")
            async for piece in read_pieces(reader):
                yield piece
        except (OSError, EOFError, ValidationError):
            raise ApiError(Reason.UNAVAILABLE, f"the node {node} broke off the export") from None
        finally:
            writer.transport.abort()

    async def ask(self, node: str, request: Request) -> tuple[Opened, Streams]:
        try:
            async with asyncio.timeout(_OPENING_SECONDS):
                if folder := self._settings.node.socket_dir:
                    return await _open_locally(folder, node, request)
                return await self._open_over_tls(node, request)
        except (OSError, ValidationError) as error:
            cause = "its answer makes no sense" if isinstance(error, ValidationError) else str(error) or "timed out"
            raise ApiError(Reason.UNAVAILABLE, f"no way through the node {node}: {cause}") from None

    async def _open_over_tls(self, node: str, request: Request) -> tuple[Opened, Streams]:
        streams = reader, writer = await self._connect(node)
        try:
            writer.write(as_line(request))
            return _check(await reader.readline()), streams
        except BaseException:
            writer.transport.abort()
            raise

    async def _connect(self, node: str) -> Streams:
        if known := self._addresses.get(node):
            try:
                return await self._connect_to(node, *known)
            except OSError:  # Its agent may have come back elsewhere.
                self._addresses.pop(node, None)
        lease = await self._cluster.get(Lease, LEASE_PREFIX + node, self._settings.system_namespace)
        if not (report := lease and NodeReport.from_lease(lease)) or not report.port:
            raise ConnectionError("it has reported no address")
        self._addresses[node] = report.host, report.port
        return await self._connect_to(node, report.host, report.port)

    async def _connect_to(self, node: str, host: str, port: int) -> Streams:
        async with asyncio.timeout(_CONNECTING_SECONDS):
            await self._certificate.issued.wait()
            return await asyncio.open_connection(
                host, port, ssl=self._certificate.context, server_hostname=certified_name(node), limit=BUFFER_BYTES
            )


async def _open_locally(folder: Path, node: str, request: Request) -> tuple[Opened, Streams]:
    loop, answered = asyncio.get_running_loop(), asyncio.Event()
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as link:
        link.connect(socket_path(folder, node))
        link.sendall(as_line(request))
        loop.add_reader(link.fileno(), answered.set)
        try:
            await answered.wait()
        finally:
            loop.remove_reader(link.fileno())
        answer, descriptors, _, _ = socket.recv_fds(link, _LONGEST_ANSWER, 1)
    streams = [socket.socket(fileno=each) for each in descriptors]  # First, so that a bad answer leaks none.
    return _check(answer), await asyncio.open_connection(sock=streams[0], limit=BUFFER_BYTES)


def _check(answer: bytes) -> Opened:
    if not answer:
        raise ConnectionResetError("it hung up")
    if (opened := Opened.model_validate_json(answer)).refusal:
        raise ConnectionRefusedError(opened.refusal)
    return opened
