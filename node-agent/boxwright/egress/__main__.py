"""A worker process. It starts as root, loads all it will need, and gives up its files and rights before it serves."""

import argparse
import importlib
import logging
import os
import resource
import socket
import ssl
import sys
from pathlib import Path

import dns.rdata
import uvloop

from boxwright.crds.resource import build_models
from boxwright.egress.authority import serving_context
from boxwright.egress.worker import Worker
from boxwright.linux import credentials, mounts, namespaces

_LOADED_ON_FIRST_USE = ("concurrent.futures.thread", "dns._asyncio_backend", "encodings.idna")


def _load_everything() -> None:
    for module in _LOADED_ON_FIRST_USE:
        importlib.import_module(module)
    build_models()
    dns.rdata.load_all_types()  # type: ignore[no-untyped-call]
    serving_context(os.urandom(32).hex(), "warm.invalid")  # cryptography also imports as it goes.


def _system_roots() -> str:
    return "".join(map(ssl.DER_cert_to_PEM_cert, ssl.create_default_context().get_ca_certs(binary_form=True)))


def _confine(uid: int, root: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    namespaces.unshare(namespaces.FOLDERS | namespaces.MOUNT | namespaces.IPC | namespaces.HOSTNAME)
    mounts.stop_propagation()
    mounts.mount("tmpfs", root, flags=mounts.INERT, options="mode=755,size=4k")
    mounts.mount("proc", root / "proc", flags=mounts.INERT, options="subset=pid,hidepid=invisible")
    mounts.switch_root(root)
    mounts.change_flags("/", add=mounts.READ_ONLY)
    credentials.limit_capabilities(())
    credentials.forbid_new_privileges()
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    credentials.forbid_tracing()  # Which also keeps secrets out of core dumps.


async def _serve(listener: socket.socket, system_roots: str) -> None:
    await Worker(system_roots).serve(listener)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listener", type=int, required=True, help="the descriptor that node agents connect to")
    parser.add_argument("--uid", type=int, required=True)
    parser.add_argument("--root", type=Path, required=True, help="an empty folder")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    # A guest could fill the log through either: `ssl` reports each host name that is not ASCII to the hook.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    sys.unraisablehook = lambda _: None
    _load_everything()
    system_roots = _system_roots()
    _confine(options.uid, options.root)
    uvloop.run(_serve(socket.socket(fileno=options.listener), system_roots))


if __name__ == "__main__":
    main()
