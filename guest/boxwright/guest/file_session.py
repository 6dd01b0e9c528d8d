"""One user's open files, and the plain system calls on them and on paths. The kernel judges each."""

import errno
import io
import itertools
import os
from collections.abc import Callable, Iterator

from boxwright.guest.connection import Connection
from boxwright.guest.reading import chunks
from boxwright.guest.users import User
from boxwright.guest.writing import os_error
from boxwright.protocol import logins
from boxwright.protocol.codec import Message
from boxwright.protocol.logins import Attributes, Subject
from boxwright.protocol.messages import Done

_ENTRIES_A_MESSAGE = 128
_FLAGS = {"append": os.O_APPEND, "create": os.O_CREAT, "truncate": os.O_TRUNC, "exclusive": os.O_EXCL}
_NEVER_WAIT = os.O_NONBLOCK | os.O_NOCTTY  # Not for the other end of a pipe either.


class FileSession:
    def __init__(self, user: User, folder: str) -> None:
        self.user = user
        self._folder = folder
        self._numbers = itertools.count(1)
        # Objects, so that a descriptor stays open, and its number taken, for as long as any request uses it.
        self._files: dict[int, io.FileIO] = {}

    def end(self) -> None:
        self._files.clear()

    def open(self, request: logins.OpenHandle, _: Connection) -> logins.Handle:
        if len(self._files) >= logins.MOST_OPEN_FILES:
            raise os_error(errno.EMFILE, request.path)
        access = os.O_RDONLY if "write" not in request.flags else os.O_RDWR if "read" in request.flags else os.O_WRONLY
        flags = access | _NEVER_WAIT | sum(flag for name, flag in _FLAGS.items() if name in request.flags)
        file = io.FileIO(self._path(request.path), opener=lambda path, _: os.open(path, flags, request.mode))
        self._files[number := next(self._numbers)] = file
        return logins.Handle(number=number)

    def read(self, request: logins.ReadHandle, connection: Connection) -> Done:
        file = self._file(request.handle)
        for data in chunks(file.fileno(), request.offset, min(request.length, logins.LONGEST_READ)):
            connection.stream(data)
        return Done()

    def write(self, request: logins.WriteHandle, connection: Connection) -> Done:
        file, offset = self._file(request.handle), request.offset
        for data in connection.content():
            rest = memoryview(data)
            while rest:
                count = os.pwrite(file.fileno(), rest, offset)
                rest, offset = rest[count:], offset + count
        return Done()

    def sync(self, request: logins.SyncHandle, _: Connection) -> Done:
        os.fsync(self._file(request.handle))
        return Done()

    def close(self, request: logins.CloseHandle, _: Connection) -> Done:
        self._file(request.handle).close()
        self._files.pop(request.handle, None)
        return Done()

    def get_attributes(self, request: logins.GetAttributes, _: Connection) -> Attributes:
        return _attributes(os.stat(self._subject(request.subject), follow_symlinks=request.subject.follow_links))

    def set_attributes(self, request: logins.SetAttributes, _: Connection) -> Done:
        subject, follow = self._subject(request.subject), request.subject.follow_links
        if not follow and os.path.islink(subject) and (request.size, request.mode) != (None, None):
            raise os_error(errno.EOPNOTSUPP, request.subject.path)
        if request.size is not None:
            os.truncate(subject, request.size)
        if request.owner:  # Before the mode, since it clears the set-id bits.
            uid, gid = request.owner
            os.chown(subject, uid, gid, follow_symlinks=follow)
        if request.mode is not None:
            os.chmod(subject, request.mode)
        if request.times:
            accessed, modified = request.times
            os.utime(subject, (accessed, modified), follow_symlinks=follow)
        return Done()

    def get_space(self, request: logins.GetSpace, _: Connection) -> logins.Space:
        return logins.Space(figures=[*os.statvfs(self._subject(request.subject))])

    def list_entries(self, request: logins.ListEntries, connection: Connection) -> Done:
        entries = _entries(self._path(request.path))
        while batch := dict(itertools.islice(entries, _ENTRIES_A_MESSAGE)):
            connection.send()
            connection.queue_message(logins.Entries(entries=batch))
        return Done()

    def resolve(self, request: logins.Resolve, _: Connection) -> logins.Resolved:
        path = self._path(request.path)
        return logins.Resolved(path=os.readlink(path) if request.one_link else os.path.realpath(path))

    def add_folder(self, request: logins.AddFolder, _: Connection) -> Done:
        os.mkdir(self._path(request.path), request.mode)
        return Done()

    def add_name(self, request: logins.AddName, _: Connection) -> Done:
        source, path = self._path(request.source), self._path(request.path)
        if request.how == "symlink":
            os.symlink(request.source, path)
        elif request.how == "link":
            os.link(source, path)
        elif request.how == "move" and os.path.lexists(path):
            raise os_error(errno.EEXIST, path)
        else:
            os.rename(source, path)
        return Done()

    def remove_name(self, request: logins.RemoveName, _: Connection) -> Done:
        (os.rmdir if request.folder else os.unlink)(self._path(request.path))
        return Done()

    def _path(self, path: str) -> str:
        return os.path.join(self._folder, path)

    def _file(self, handle: int) -> io.FileIO:
        if file := self._files.get(handle):
            return file
        raise os_error(errno.EBADF, f"handle {handle}")

    def _subject(self, subject: Subject) -> int | str:
        return self._path(subject.path) if subject.handle is None else self._file(subject.handle).fileno()


OPERATIONS: dict[type[Message], Callable[..., Message]] = {
    logins.OpenHandle: FileSession.open,
    logins.ReadHandle: FileSession.read,
    logins.WriteHandle: FileSession.write,
    logins.SyncHandle: FileSession.sync,
    logins.CloseHandle: FileSession.close,
    logins.GetAttributes: FileSession.get_attributes,
    logins.SetAttributes: FileSession.set_attributes,
    logins.GetSpace: FileSession.get_space,
    logins.ListEntries: FileSession.list_entries,
    logins.Resolve: FileSession.resolve,
    logins.AddFolder: FileSession.add_folder,
    logins.AddName: FileSession.add_name,
    logins.RemoveName: FileSession.remove_name,
}


def _entries(folder: str) -> Iterator[tuple[str, Attributes]]:
    for name in (".", "..", *os.listdir(folder)):
        try:
            yield name, _attributes(os.lstat(os.path.join(folder, name)))
        except FileNotFoundError:
            continue


def _attributes(found: os.stat_result) -> Attributes:
    return Attributes(
        size=found.st_size,
        mode=found.st_mode,
        links=found.st_nlink,
        uid=found.st_uid,
        gid=found.st_gid,
        accessed=int(found.st_atime),
        modified=int(found.st_mtime),
    )
