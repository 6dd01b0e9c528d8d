"""Puts the server of an S3 volume together."""

import contextlib
import importlib
import os
import select
import sys
import threading
import time
from collections.abc import Iterator

import dns.rdata

from boxwright.linux import credentials
from boxwright.node.volumes.nfs.space import Space
from boxwright.node.volumes.server import confinement
from boxwright.node.volumes.server.bucket import Bucket
from boxwright.node.volumes.server.endpoint import PROXY_URL, Endpoint
from boxwright.node.volumes.server.keys import Keys
from boxwright.node.volumes.server.objects import Objects
from boxwright.node.volumes.server.orders import BucketOrder
from boxwright.node.volumes.server.spool import Spool

_USER = 1_799_999_999  # Just below those of relay workers.
_LOADED_ON_FIRST_USE = ("dns._asyncio_backend", "encodings.idna", "obstore.store")
_SWEEP_SECONDS, _RETRY_SECONDS = 1, 30
_SLOWEST_UPLOAD = 1 << 20  # Bytes a second.
_LONGEST_UPLOAD_SECONDS = 3600


@contextlib.contextmanager
def open_bucket(order: BucketOrder, folder: int, vmm: int, space: Space, *, read_only: bool) -> Iterator[Bucket]:
    """Confines the process to the node's folder for the volume. Leaving uploads all that is in the spool."""
    for module in _LOADED_ON_FIRST_USE:
        importlib.import_module(module)
    dns.rdata.load_all_types()  # type: ignore[no-untyped-call]
    objects = Objects(order.access, PROXY_URL, order.network.trusted_cas)
    endpoint = Endpoint(order.access.s3, order.network)

    confinement.enter_volume(folder, read_only=False)
    os.chown("/", _USER, _USER)
    endpoint.start()
    confinement.leave_network()
    os.setgroups([])
    os.setresgid(_USER, _USER, _USER)
    os.setresuid(_USER, _USER, _USER)
    credentials.forbid_tracing()

    endpoint.listen()
    if order.probe:
        endpoint.check()
        objects.some_below("", 1)
    keys = Keys("/keys.sqlite", space)
    spool, ended = Spool(objects, keys, space), threading.Event()
    if not read_only:
        threading.Thread(target=_keep_sweeping, args=(spool, ended), daemon=True).start()
    threading.Thread(target=_give_up_in_time, args=(vmm, spool, order.patience), daemon=True).start()
    yield Bucket(objects, keys, spool)
    ended.set()
    if not read_only:
        spool.sweep(everything=True)


def _give_up_in_time(vmm: int, spool: Spool, patience: float) -> None:
    """A stop waits for this process, and an endpoint can draw its answers out for ever. The spool keeps the files."""
    ended = select.poll()
    ended.register(vmm, select.POLLIN)
    ended.poll()
    time.sleep(seconds := min(patience + spool.allocated_bytes() / _SLOWEST_UPLOAD, _LONGEST_UPLOAD_SECONDS))
    try:
        print(f"it did not finish within {seconds:.0f} s", file=sys.stderr, flush=True)
    finally:  # The log's disk may be full.
        os._exit(1)


def _keep_sweeping(spool: Spool, ended: threading.Event) -> None:
    pause = _SWEEP_SECONDS
    while not ended.wait(pause):
        try:
            spool.sweep(everything=False)
            pause = _SWEEP_SECONDS
        except OSError:
            pause = _RETRY_SECONDS
