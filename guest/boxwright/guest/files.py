"""File requests. They act as root inside the workload's own file tree."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable

from boxwright.guest import root
from boxwright.guest.connection import Connection
from boxwright.guest.folders import make_folders
from boxwright.guest.users import User
from boxwright.guest.workload import Workload
from boxwright.protocol.messages import Done, WriteFile


class Files:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload

    def write(self, request: WriteFile, connection: Connection) -> Done:
        owner = self._workload.user(request.user)
        path = self._workload.path(request.path)
        # An empty file is what a crash leaves of a recent write, and the host files are made anew at each start.
        if request.keep_existing and path not in root.HOST_FILES and os.path.isfile(path) and os.path.getsize(path):
            return Done()
        try:
            write_file(path, connection.content(), owner, request.mode)
        except OSError as error:
            if error.errno != errno.EROFS or not request.declared:
                raise
            with self._workload.writable_root():
                write_file(path, connection.content(), owner, request.mode)
        return Done()


def write_file(path: str, content: Iterable[bytes], owner: User, mode: int | None) -> None:
    """A file that is replaced keeps its owner, and a link is written through."""
    try:
        if path.endswith("/") or os.path.isdir(path):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path in root.HOST_FILES:  # Mount points, which cannot be replaced.
            with open(path, "r+b") as file:
                file.write(b"".join(content))
                file.truncate()
        else:
            _replace(os.path.realpath(path), content, owner, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _replace(path: str, content: Iterable[bytes], owner: User, mode: int | None) -> None:
    folder = os.path.dirname(path)
    make_folders(folder, owner)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        uid, gid, old_mode = owner.uid, owner.gid, 0o644
    else:
        if not stat.S_ISREG(old.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        uid, gid, old_mode = old.st_uid, old.st_gid, stat.S_IMODE(old.st_mode)

    draft = f"{folder}/.boxwright-{os.urandom(8).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(content)
            file.flush()
            os.fchown(file.fileno(), uid, gid)
            os.fchmod(file.fileno(), old_mode if mode is None else mode)
        os.rename(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
