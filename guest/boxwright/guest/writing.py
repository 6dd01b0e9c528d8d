"""Making files and folders on a user's behalf."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from boxwright.guest import root
from boxwright.guest.users import User
from boxwright.linux.files import fsync_path

DRAFT_PREFIX = ".boxwright-draft-"


def os_error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def make_folders(path: str, owner: User) -> None:
    """Like `mkdir -p`. The folders that are new belong to `owner`."""
    missing = []
    while not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path.rstrip("/"))
    for path in reversed(missing):
        try:
            os.mkdir(path)
        except FileExistsError:
            if not os.path.isdir(path):
                raise os_error(errno.ENOTDIR, path) from None
        else:
            os.chown(path, owner.uid, owner.gid, follow_symlinks=False)


def sync_name(path: str) -> None:
    """Make it survive a crash that the path was made, replaced or removed."""
    try:
        fsync_path(Path(path).parent)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOENT):  # Some file systems have no disk, and folders can go.
            raise


def write_file(
    path: str,
    content: Iterable[bytes],
    owner: User,
    mode: int | None,
    modified: float | None = None,
    *,
    attributes: Mapping[str, str] | None = None,
    sync: bool = False,
) -> None:
    """Write it whole or not at all. A file that is replaced keeps its owner. Its folder must exist.

    With `sync` that holds across a crash too, and the new name lasts once its folder is synced.
    """
    try:
        if path in root.HOST_FILES and os.path.ismount(path):  # Which cannot be replaced.
            with open(path, "r+b") as file:
                file.write(b"".join(content))
                file.truncate()
        else:
            _replace(path, content, owner, mode, modified, attributes or {}, sync)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _replace(
    path: str,
    content: Iterable[bytes],
    owner: User,
    mode: int | None,
    modified: float | None,
    attributes: Mapping[str, str],
    sync: bool,
) -> None:
    uid, gid, old_mode = owner.uid, owner.gid, 0o644
    with contextlib.suppress(FileNotFoundError):
        old = os.lstat(path)
        if stat.S_ISREG(old.st_mode):
            uid, gid, old_mode = old.st_uid, old.st_gid, stat.S_IMODE(old.st_mode)
        elif not stat.S_ISLNK(old.st_mode):
            raise os_error(errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL, path)

    draft = f"{os.path.dirname(path)}/{DRAFT_PREFIX}{os.urandom(8).hex()}"
    file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        try:
            for data in content:
                view = memoryview(data)
                while view:
                    view = view[os.write(file, view) :]
            for name, value in attributes.items():
                os.setxattr(file, name, value.encode())
            if uid or gid:
                os.fchown(file, uid, gid)
            os.fchmod(file, old_mode if mode is None else mode)
            if modified is not None:
                os.utime(file, (modified, modified))
            if sync:
                os.fsync(file)
        finally:
            os.close(file)  # On a shared volume, this is where a failed write shows.
        os.rename(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
