"""Whole trees in and out, as tar archives that stream in constant memory."""

import errno
import io
import itertools
import os
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from boxwright.guest.connection import LARGE_FILE, Connection
from boxwright.guest.reading import chunks, describe, open_regular, walk
from boxwright.guest.users import User
from boxwright.guest.workload import Workload
from boxwright.guest.writing import make_folders, os_error, write_file
from boxwright.linux.libc import checked, libc
from boxwright.protocol.frames import CHUNK_SIZE
from boxwright.protocol.messages import Done, PackTree, UnpackTree

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_TAR_TYPES = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}


def pack(workload: Workload, request: PackTree, connection: Connection) -> Done:
    """Sockets, pipes and devices are left out."""
    top = "/" + os.path.normpath(workload.path(request.path)).lstrip("/")  # Alone, normpath keeps two slashes.
    found = os.stat(top, follow_symlinks=request.follow_links or request.path.endswith(("/", "/.")))
    is_folder = stat.S_ISDIR(found.st_mode)
    with_top = (request.include_parent and top != "/") or not is_folder
    base = (os.path.dirname(top) if with_top else top).rstrip("/") + "/"
    connection.queue_message(describe(top, found))
    below = walk(top, follow_links=request.follow_links) if is_folder else ()
    for path, each in itertools.chain([(top, found)] if with_top else [], below):
        _send_entry(connection, path, path.removeprefix(base), each)
    connection.stream(bytes(2 * tarfile.BLOCKSIZE))
    return Done()


def _send_entry(connection: Connection, path: str, name: str, found: os.stat_result) -> None:
    if not (kind := _TAR_TYPES.get(stat.S_IFMT(found.st_mode))):
        return
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.mtime = kind, stat.S_IMODE(found.st_mode), int(found.st_mtime)
    entry.uid, entry.gid = found.st_uid, found.st_gid
    if not entry.isreg():
        entry.linkname = os.readlink(path) if entry.issym() else ""
        connection.stream(entry.tobuf())
        return
    file = open_regular(path)
    try:
        entry.size = remaining = os.fstat(file).st_size
        connection.stream(entry.tobuf())
        if entry.size >= LARGE_FILE:
            connection.send_file(file, 0, entry.size)
            remaining = 0
        for data in chunks(file, 0, remaining):
            remaining -= len(data)
            connection.stream(data)
    finally:
        os.close(file)
    if remaining:
        raise OSError(errno.EIO, "The file shrank while it was being copied", path)
    if padding := -entry.size % tarfile.BLOCKSIZE:
        connection.stream(bytes(padding))


def unpack(workload: Workload, request: UnpackTree, connection: Connection) -> Done:
    owner, folder = workload.user(request.user), workload.path(request.path)
    names_file = request.may_name_file and not (request.path.endswith("/") or os.path.isdir(folder))
    if not names_file:
        make_folders(folder, owner)
    try:
        with tarfile.open(fileobj=io.BufferedReader(_Content(connection), 32 << 10), mode="r:") as archive:
            for entry in iter(archive.next, None):
                archive.members.clear()  # type: ignore[attr-defined]  # Or memory grows with the count of files.
                if names_file and not entry.isdir():
                    folder, name = os.path.split(folder)
                    request = replace(request, top=name)
                names_file = False
                _extract(archive, entry, folder, request, owner)
    except tarfile.TarError as error:
        raise ValueError(f"the upload is not a whole, uncompressed tar archive: {error}") from None
    _sync_file_system(folder if os.path.isdir(folder) else os.path.dirname(folder))
    return Done()


def _sync_file_system(folder: str) -> None:
    """Once for the whole tree, which costs far less than once for each file."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        checked(libc.syncfs(descriptor), folder)
    finally:
        os.close(descriptor)


def _extract(archive: tarfile.TarFile, entry: tarfile.TarInfo, folder: str, request: UnpackTree, owner: User) -> None:
    path = _destination(folder, entry.name, request.top)
    if entry.isdir():
        if not os.path.isdir(path):
            make_folders(path, owner)
            os.chmod(path, entry.mode & 0o1777)
        return
    make_folders(os.path.dirname(path), owner)
    if not request.overwrite and os.path.lexists(path):
        raise os_error(errno.EEXIST, path)
    if entry.isreg():
        write_file(path, _entry_content(archive, entry), owner, entry.mode & 0o777, entry.mtime)
    elif entry.issym() or entry.islnk():
        if os.path.lexists(path):
            os.unlink(path)
        if entry.issym():
            os.symlink(entry.linkname, path)
            os.chown(path, owner.uid, owner.gid, follow_symlinks=False)
        else:
            os.link(_destination(folder, entry.linkname, request.top), path, follow_symlinks=False)


def _destination(folder: str, name: str, top: str | None) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise ValueError(f"the archive's entry {name!r} leads out of its folder")
    if top is not None:
        parts[:1] = [top] if top else []
    return os.path.join(folder, *parts)


def _entry_content(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> Iterator[bytes]:
    # The archive is at the entry's data, so only a sparse file needs tarfile's slower reader.
    source = archive.extractfile(entry) if entry.issparse() else archive.fileobj
    assert source
    remaining = entry.size
    while remaining:
        data = source.read(min(remaining, CHUNK_SIZE))
        if not data:
            raise tarfile.ReadError(f"it ends inside {entry.name!r}")
        remaining -= len(data)
        yield data


class _Content(io.RawIOBase):
    """A request's content as a file that can seek, but only forwards."""

    def __init__(self, connection: Connection) -> None:
        self._frames = connection.content()
        self._rest = memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        self._rest = self._rest or memoryview(next(self._frames, b""))
        count = min(len(target), len(self._rest))
        target[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        wanted = offset + (self._position if whence == os.SEEK_CUR else 0)
        while self._position < wanted and self.read(min(wanted - self._position, CHUNK_SIZE)):
            pass
        return self._position
