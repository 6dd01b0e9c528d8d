"""Files that are being written, and so differ from their objects. S3 can only replace an object whole.

A node's servers of one volume share the spool, so whichever runs next uploads what another had to leave.
"""

import contextlib
import fcntl
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from boxwright.linux.files import fsync_path
from boxwright.node.volumes.nfs.space import Space
from boxwright.node.volumes.server.keys import Keys
from boxwright.node.volumes.server.objects import Objects

_FOLDER, _DRAFTS, _LOCKS = Path("/spool"), Path("/drafts"), Path("/locks")
_QUIET_SECONDS = 2
_BYTES_A_QUIET_SECOND = 64 << 20  # So that a file that grows slowly is not uploaded again and again.


class Spool:
    def __init__(self, objects: Objects, keys: Keys, space: Space) -> None:
        self._objects = objects
        self._keys = keys
        self._space = space
        _FOLDER.mkdir(exist_ok=True)
        _DRAFTS.mkdir(exist_ok=True)

    def path(self, number: int) -> Path:
        return _FOLDER / str(number)

    def numbers(self) -> list[int]:
        return [int(name) for name in os.listdir(_FOLDER)]

    def allocated_bytes(self) -> int:
        return sum(found.st_blocks * 512 for number in self.numbers() if (found := self.find(number)))

    def find(self, number: int) -> os.stat_result | None:
        try:
            return self.path(number).stat()
        except FileNotFoundError:
            return None

    @contextlib.contextmanager
    def locked(self, *numbers: int) -> Iterator[None]:
        """Against other threads and other servers. The methods below need it."""
        with _LOCKS.open("ab", buffering=0) as locks:
            for number in sorted(numbers):
                fcntl.fcntl(locks, fcntl.F_OFD_SETLKW, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, number, 1, 0))
            yield

    def take_in(self, number: int, key: str, *, empty: bool = False) -> Path:
        if not (path := self.path(number)).exists():
            draft = _DRAFTS / str(number)
            try:
                with draft.open("wb") as file:
                    if not empty:
                        found = self._objects.find(key)
                        self._space.require(found.size if found else 0)
                        self._objects.download(key, file)
                if not empty:
                    fsync_path(draft)  # Or a power cut could leave holes, which would then replace the object.
                draft.rename(path)
            finally:
                draft.unlink(missing_ok=True)
        return path

    def make_durable(self, number: int) -> None:
        fsync_path(self.path(number))
        fsync_path(_FOLDER)

    def upload(self, number: int, key: str) -> None:
        with self.path(number).open("rb") as file:
            self._objects.upload(key, file)

    def discard(self, number: int) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.path(number).unlink()
            fsync_path(_FOLDER)  # If it came back, it would overwrite a later version.

    def sweep(self, *, everything: bool) -> None:
        """Upload the files that are no longer being written. One that fails holds up no other. It takes the locks."""
        failure = None
        for number in self.numbers():
            try:
                with self.locked(number):
                    found = self.find(number)
                    if found and (everything or _is_quiet(found)):
                        if key := self._keys.key_of(number):
                            self.upload(number, key)
                        self.discard(number)
            except OSError as error:
                failure = error
        if failure:
            raise failure


def _is_quiet(file: os.stat_result) -> bool:
    return abs(time.time() - file.st_mtime) > _QUIET_SECONDS + file.st_size / _BYTES_A_QUIET_SECOND
