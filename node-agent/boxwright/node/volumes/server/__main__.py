"""Serves a volume until its box's VMM has ended. It prints one line: an empty one when it is ready, or else why not."""

import argparse
import contextlib
import os
import socket
import sys
from collections.abc import Iterator

from boxwright.linux import acting
from boxwright.node.volumes.nfs.filesystem import FileSystem
from boxwright.node.volumes.nfs.procedures import Procedures
from boxwright.node.volumes.nfs.replies import Replies
from boxwright.node.volumes.nfs.rpc import Server
from boxwright.node.volumes.nfs.space import Space
from boxwright.node.volumes.server import confinement
from boxwright.node.volumes.server.directory import CAPABILITIES, Directory


@contextlib.contextmanager
def _open(options: argparse.Namespace, space: Space) -> Iterator[FileSystem]:
    if options.bucket:  # These are slow to load, and of no use to a directory.
        from boxwright.node.volumes.server.bucket_setup import open_bucket
        from boxwright.node.volumes.server.orders import BucketOrder

        order = BucketOrder.model_validate_json(sys.stdin.buffer.read())
        with open_bucket(order, options.folder, options.vmm, space, read_only=options.read_only) as bucket:
            yield bucket
    else:
        confinement.enter_volume(options.folder, read_only=options.read_only)
        confinement.leave_network()
        acting.give_up_all_but(CAPABILITIES)
        yield Directory()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("listener", "vmm", "folder", "replies"):
        parser.add_argument(f"--{name}", type=int, required=True, metavar="DESCRIPTOR")
    parser.add_argument("--reserve", type=float, default=0, metavar="PERCENT")
    parser.add_argument("--read-only", action="store_true")
    parser.add_argument("--bucket", action="store_true")
    options = parser.parse_args()
    listener, replies, is_ready = socket.socket(fileno=options.listener), Replies(options.replies), False
    confinement.limit_memory()
    try:
        with _open(options, space := Space(options.reserve)) as files:
            procedures = Procedures(files, space, read_only=options.read_only)
            server, is_ready = Server(procedures, replies, files.workers), True
            with contextlib.suppress(BrokenPipeError):
                os.write(1, b"\n")
            server.serve(listener, until=options.vmm)
    except OSError as error:
        print(error.strerror, file=sys.stderr if is_ready else sys.stdout, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
