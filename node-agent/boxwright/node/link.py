"""The node's server for gateways. `boxwright.crds.node_link` describes the exchange."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol

from boxwright.aio.relay import relay
from boxwright.crds.box import BoxStatus
from boxwright.crds.node_link import (
    BUFFER_BYTES,
    CONNECTIONS_PER_BOX,
    LOADS_PER_NAMESPACE,
    REQUEST,
    SILENCE_SECONDS,
    DialGuest,
    ExportSnapshot,
    ImportSnapshot,
    LoadImage,
    MeetGuest,
    Opened,
    PublishImage,
    Request,
    SaveImage,
    as_line,
    socket_path,
)
from boxwright.kube.broker_client import Certificate
from boxwright.node.boxes.problems import Problem
from boxwright.node.image_files import ImageFiles
from boxwright.node.snapshot_files import export_snapshot, import_snapshot
from boxwright.node.snapshots import Snapshots
from boxwright.node.vm import Vm

logger = logging.getLogger(__name__)

_OPENING_SECONDS = 60

_Job = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
_TO_A_GUEST = (DialGuest, MeetGuest)


class _RefusedError(Exception):
    pass


class Boxes(Protocol):
    async def vm(self, request: DialGuest) -> Vm: ...

    async def readiness(self, uid: str) -> BoxStatus: ...


class LinkServer:
    def __init__(self, boxes: Boxes, images: ImageFiles, snapshots: Snapshots) -> None:
        self._boxes = boxes
        self._images = images
        self._snapshots = snapshots
        self._relayed: Counter[str] = Counter()  # By box.
        self._loads: dict[asyncio.Task[None], str] = {}  # Each with its namespace.

    async def listen_locally(self, folder: Path, node: str) -> asyncio.Server:
        """Whoever can open the socket is trusted, so only its owner can."""
        path = socket_path(folder, node)
        Path(path).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        Path(path).chmod(0o600)
        return await asyncio.start_unix_server(self._hand_over, sock=listener, backlog=socket.SOMAXCONN)

    async def listen(self, host: str, port: int, certificate: Certificate) -> asyncio.Server:
        def use_newest(connection: ssl.SSLObject, *_: object) -> None:
            if certificate.context:
                connection.context = certificate.context

        # Having no certificate of its own, this context can complete no handshake by itself.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.sni_callback = use_newest
        return await asyncio.start_server(
            self._relay, host, port, ssl=tls, limit=BUFFER_BYTES, backlog=socket.SOMAXCONN
        )

    async def _hand_over(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with _answering(writer):
            stream, _, answer = await self._open(await _read_request(reader))
            descriptor = writer.get_extra_info("socket").fileno()
            with stream, socket.fromfd(descriptor, socket.AF_UNIX, socket.SOCK_STREAM) as gateway:
                socket.send_fds(gateway, [as_line(answer)], [stream.fileno()])

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with _answering(writer):
            request = await _read_request(reader)
            with self._counting(request.uid) if isinstance(request, _TO_A_GUEST) else contextlib.nullcontext():
                stream, ended, answer = await self._open(request)
                far_end = await asyncio.open_connection(sock=stream, limit=BUFFER_BYTES)
                writer.write(as_line(answer))
                await relay((reader, writer), far_end, until=ended)

    async def _open(self, request: Request) -> tuple[socket.socket, asyncio.Event, Opened]:
        """The stream; what tells of its other end's death, which a VM's socket does not always show; the answer."""
        if not isinstance(request, _TO_A_GUEST):
            return self._start_job(request.namespace, self._job(request)), asyncio.Event(), Opened()
        async with asyncio.timeout(_OPENING_SECONDS):
            try:
                status = None
                if isinstance(request, MeetGuest):
                    status, request = await self._boxes.readiness(request.uid), DialGuest(uid=request.uid)
                vm = await self._boxes.vm(request)
                return await vm.dial(), vm.jail.ended, Opened(status=status)
            except Problem as problem:
                raise _RefusedError(problem.message) from None
            except OSError as error:
                raise _RefusedError(str(error) or "the agent in the VM does not answer") from None

    def _job(self, request: LoadImage | PublishImage | SaveImage | ImportSnapshot | ExportSnapshot) -> _Job:
        match request:
            case LoadImage() | PublishImage():
                return partial(self._images.load, request)
            case SaveImage():
                return partial(self._images.save, request)
            case ImportSnapshot():
                return partial(import_snapshot, self._snapshots, request.namespace)
            case ExportSnapshot():
                return partial(export_snapshot, self._snapshots, request.uid)

    def _start_job(self, namespace: str, job: _Job) -> socket.socket:
        if [*self._loads.values()].count(namespace) >= LOADS_PER_NAMESPACE:
            raise _RefusedError(f"it is transferring {LOADS_PER_NAMESPACE} files for this namespace already")
        ours, theirs = socket.socketpair()
        task = asyncio.create_task(_run_job(job, ours))
        self._loads[task] = namespace
        task.add_done_callback(self._loads.pop)
        return theirs

    @contextlib.contextmanager
    def _counting(self, uid: str) -> Iterator[None]:
        if self._relayed[uid] >= CONNECTIONS_PER_BOX:
            raise _RefusedError(f"the box has {CONNECTIONS_PER_BOX} connections open")
        self._relayed[uid] += 1
        try:
            yield
        finally:
            self._relayed[uid] -= 1
            if not self._relayed[uid]:
                del self._relayed[uid]


async def _run_job(job: _Job, stream: socket.socket) -> None:
    reader, writer = await asyncio.open_connection(sock=stream, limit=BUFFER_BYTES)
    with _answering(writer):
        await job(reader, writer)
        async with asyncio.timeout(SILENCE_SECONDS):
            while await reader.read(BUFFER_BYTES):  # Closing on unread bytes could lose the answer.
                pass


async def _read_request(reader: asyncio.StreamReader) -> Request:
    try:
        async with asyncio.timeout(_OPENING_SECONDS):
            return REQUEST.validate_json(await reader.readline())
    except ValueError:
        raise _RefusedError("the node agent does not understand the request") from None


@contextlib.contextmanager
def _answering(writer: asyncio.StreamWriter) -> Iterator[None]:
    try:
        yield
    except _RefusedError as refusal:
        if not writer.is_closing():
            writer.write(as_line(Opened(refusal=str(refusal))))
    except OSError as error:
        logger.debug("Lost a gateway's connection: %s", error)
    finally:
        writer.close()
