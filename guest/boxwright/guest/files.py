"""Requests for one file or folder. They act as root inside the workload's own file tree.

A change is on the disk before it is answered, so a VM that dies loses nothing that a client was told is done.
"""

import errno
import itertools
import os
import shutil
from pathlib import Path

from boxwright.guest import root
from boxwright.guest.connection import LARGE_FILE, Connection
from boxwright.guest.reading import Detailer, chunks, describe, open_regular, walk
from boxwright.guest.workload import Workload
from boxwright.guest.writing import make_folders, os_error, sync_name, write_file
from boxwright.linux.files import fsync_path
from boxwright.protocol import messages
from boxwright.protocol.messages import Done, FileInfo

_ENTRIES_A_MESSAGE = 64


class Files:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload

    def stat(self, request: messages.Stat, _: Connection) -> FileInfo:
        path = self._workload.path(request.path)
        found = os.stat(path, follow_symlinks=request.follow_links)
        return (Detailer().describe if request.detailed else describe)(path, found)

    def read(self, request: messages.ReadFile, connection: Connection) -> Done:
        if request.offset < 0 or (request.length or 0) < 0:
            raise ValueError("the offset and length cannot be negative")
        path = self._workload.path(request.path)
        file = open_regular(path)
        try:
            info = describe(path, os.fstat(file))
            connection.queue_message(info)
            end = info.size if request.length is None else min(info.size, request.offset + request.length)
            if end - request.offset >= LARGE_FILE:
                connection.send_file(file, request.offset, end)
            else:  # Not by its size, which the small files in /proc misstate.
                for data in chunks(file, request.offset, request.length):
                    connection.stream(data)
        finally:
            os.close(file)
        return Done()

    def write(self, request: messages.WriteFile, connection: Connection) -> Done:
        owner, path = self._workload.user(request.user), self._workload.path(request.path)
        if path.endswith("/"):
            raise os_error(errno.EISDIR, path)
        # An empty file is what a crash leaves of a recent write, and the host files are made anew at each start.
        if request.keep_existing and path not in root.HOST_FILES and os.path.isfile(path) and os.path.getsize(path):
            return Done()

        def write() -> None:
            target = os.path.realpath(path) if os.path.islink(path) else path
            make_folders(os.path.dirname(target), owner)
            # The next start writes a new file of the spec again, so a box's first start need not wait for the disk.
            sync = not request.declared or os.path.exists(target)
            write_file(target, connection.content(), owner, request.mode, attributes=request.attributes, sync=sync)
            if sync:
                sync_name(target)

        try:
            write()
        except OSError as error:
            if error.errno != errno.EROFS or not request.declared:
                raise
            with self._workload.writable_root():
                write()
        return Done()

    def list(self, request: messages.ListFolder, connection: Connection) -> Done:
        found = walk(self._workload.path(request.path), depth=request.depth)
        entries = itertools.starmap(Detailer().describe if request.detailed else describe, found)
        while batch := [*itertools.islice(entries, _ENTRIES_A_MESSAGE)]:
            connection.send()
            connection.queue_message(messages.Listing(entries=batch))
        return Done()

    def make_folder(self, request: messages.MakeFolder, _: Connection) -> FileInfo:
        path = self._workload.path(request.path)
        is_new = not os.path.isdir(path)
        if request.exclusive and not is_new:
            raise os_error(errno.EEXIST, path)
        make_folders(path, self._workload.user(request.user))
        if is_new and request.mode is not None:
            os.chmod(path, request.mode)
        if is_new:
            sync_name(path)
        return describe(path, os.stat(path))

    def move(self, request: messages.Move, _: Connection) -> FileInfo:
        source, target = self._workload.path(request.path), self._workload.path(request.to)
        os.lstat(source)
        if not request.overwrite and os.path.lexists(target):
            raise os_error(errno.EEXIST, target)
        make_folders(os.path.dirname(target.rstrip("/")), self._workload.user(request.user))
        try:
            os.rename(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV or os.path.isdir(target):
                raise OSError(error.errno, error.strerror, f"{source} to {target}") from None
            shutil.move(source, target, copy_function=_copy_with_owner)
            sync_name(source)
        sync_name(target)
        return describe(target)

    def change(self, request: messages.ChangeFile, _: Connection) -> Done:
        path = self._workload.path(request.path)
        if (request.uid, request.gid) != (None, None):
            os.chown(path, -1 if request.uid is None else request.uid, -1 if request.gid is None else request.gid)
        if request.mode is not None:
            os.chmod(path, request.mode)
        sync_name(path)  # Of ext4, that commits the whole journal.
        return Done()

    def remove(self, request: messages.Remove, _: Connection) -> Done:
        path = self._workload.path(request.path).rstrip("/")
        if os.path.basename(path) in ("", ".", ".."):
            raise ValueError(f"refusing to remove {request.path!r}: name the folder itself")
        if describe(path).type != "folder":
            os.unlink(path)
        elif request.recursive:
            shutil.rmtree(path)
        else:
            os.rmdir(path)
        sync_name(path)
        return Done()


def _copy_with_owner(source: str, target: str) -> None:
    found = os.stat(source)
    shutil.copyfile(source, target)
    os.chown(target, found.st_uid, found.st_gid)
    shutil.copystat(source, target)
    fsync_path(Path(target))
    sync_name(target)  # Before the source goes.
