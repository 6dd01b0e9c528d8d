"""SFTP, translated into the guest's file requests. asyncssh's base class would act on the gateway's own files."""

import contextlib
import errno
import os
import secrets
import stat
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import asyncssh
from asyncssh import SFTPAttrs, SFTPName, SFTPVFSAttrs

from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.ssh.sftp_values import as_file_errors, mode_of, require_signed, to_attrs, to_bytes, to_text
from boxwright.gateway.ssh.visit import words_for
from boxwright.protocol import logins
from boxwright.protocol.client import Chunk
from boxwright.protocol.codec import Reply, Request
from boxwright.protocol.logins import Subject

_FLAGS: dict[Any, int] = {
    "read": asyncssh.FXF_READ,
    "write": asyncssh.FXF_WRITE,
    "append": asyncssh.FXF_APPEND,
    "create": asyncssh.FXF_CREAT,
    "truncate": asyncssh.FXF_TRUNC,
    "exclusive": asyncssh.FXF_EXCL,
}
_MOST_OPEN_FOLDERS = 32


@dataclass(frozen=True)
class _File:
    number: int

    def seek(self, offset: int, whence: int) -> int:
        """How asyncssh looks for holes. To it, a file is all data."""
        return offset if whence == os.SEEK_DATA else 1 << 62


@contextlib.asynccontextmanager
async def file_server(
    channel: asyncssh.SSHServerChannel[bytes], guest: Guest, user: str | None
) -> AsyncIterator[asyncssh.SFTPServer]:
    holding = logins.HoldFileSession(session=secrets.token_hex(12), user=user)
    async with contextlib.aclosing(guest.batches(holding)) as batches:
        while not await anext(batches):
            pass
        yield GuestFiles(channel, guest, holding.session)


class GuestFiles(asyncssh.SFTPServer):
    def __init__(self, channel: asyncssh.SSHServerChannel[bytes], guest: Guest, session: str) -> None:
        super().__init__(channel)
        self._guest = guest
        self._session = session
        self._files: set[_File] = set()
        self._listings: weakref.WeakSet[AsyncGenerator[SFTPName[bytes]]] = weakref.WeakSet()

    def map_path(self, path: bytes) -> NoReturn:
        """Every inherited method that takes a path starts here, so none can reach a file of the gateway's."""
        raise NotImplementedError

    def format_user(self, uid: int | None) -> str:
        return str(uid)

    def format_group(self, gid: int | None) -> str:
        return str(gid)

    def exit(self) -> None:
        self.channel.exit(0)

    async def open(self, path: bytes, pflags: int, attrs: SFTPAttrs) -> _File:
        if len(self._files) >= logins.MOST_OPEN_FILES:
            raise OSError(errno.EMFILE, f"a session may have {logins.MOST_OPEN_FILES} files open")
        flags = [name for name, flag in _FLAGS.items() if pflags & flag]
        request = logins.OpenHandle(session=self._session, path=to_text(path), flags=flags, mode=mode_of(attrs, 0o666))
        file = _File((await self._call(request)).number)
        if file in self._files:
            raise asyncssh.SFTPFailure(words_for(self._guest.fault("it gave two files one handle")))
        self._files.add(file)
        return file

    async def close(self, file_obj: Any) -> None:
        self._files.discard(file_obj)
        await self._call(logins.CloseHandle(session=self._session, handle=file_obj.number))

    async def read(self, file_obj: Any, offset: int, size: int) -> bytes:
        request = logins.ReadHandle(session=self._session, handle=file_obj.number, offset=offset, length=size)
        data = bytearray()
        with as_file_errors():
            require_signed(offset)
            async with contextlib.aclosing(self._guest.batches(request)) as batches:
                async for batch in batches:
                    data += b"".join(item.data for item in batch if isinstance(item, Chunk))
                    if len(data) > size:
                        raise self._guest.fault("it sent more of a file than was asked for")
        return bytes(data)

    async def write(self, file_obj: Any, offset: int, data: bytes) -> int:
        require_signed(offset)
        await self._call(logins.WriteHandle(session=self._session, handle=file_obj.number, offset=offset), data)
        return len(data)

    async def fsync(self, file_obj: Any) -> None:
        await self._call(logins.SyncHandle(session=self._session, handle=file_obj.number))

    async def stat(self, path: bytes) -> SFTPAttrs:
        return await self._get(Subject(path=to_text(path)))

    async def lstat(self, path: bytes) -> SFTPAttrs:
        return await self._get(Subject(path=to_text(path), follow_links=False))

    async def fstat(self, file_obj: Any) -> SFTPAttrs:
        return await self._get(Subject(handle=file_obj.number))

    async def setstat(self, path: bytes, attrs: SFTPAttrs) -> None:
        await self._set(Subject(path=to_text(path)), attrs)

    async def lsetstat(self, path: bytes, attrs: SFTPAttrs) -> None:
        await self._set(Subject(path=to_text(path), follow_links=False), attrs)

    async def fsetstat(self, file_obj: Any, attrs: SFTPAttrs) -> None:
        await self._set(Subject(handle=file_obj.number), attrs)

    async def statvfs(self, path: bytes) -> SFTPVFSAttrs:
        return await self._space(Subject(path=to_text(path)))

    async def fstatvfs(self, file_obj: Any) -> SFTPVFSAttrs:
        return await self._space(Subject(handle=file_obj.number))

    def scandir(self, path: bytes) -> AsyncIterator[SFTPName[bytes]]:
        if len(self._listings) >= _MOST_OPEN_FOLDERS:
            raise OSError(errno.EMFILE, f"a session may have {_MOST_OPEN_FOLDERS} folders open")
        self._listings.add(listing := self._entries(path))
        return listing

    async def mkdir(self, path: bytes, attrs: SFTPAttrs) -> None:
        await self._call(logins.AddFolder(session=self._session, path=to_text(path), mode=mode_of(attrs, 0o777)))

    async def rmdir(self, path: bytes) -> None:
        await self._call(logins.RemoveName(session=self._session, path=to_text(path), folder=True))

    async def remove(self, path: bytes) -> None:
        await self._call(logins.RemoveName(session=self._session, path=to_text(path), folder=False))

    async def realpath(self, path: bytes) -> bytes:
        return to_bytes(
            (await self._call(logins.Resolve(session=self._session, path=to_text(path), one_link=False))).path
        )

    async def readlink(self, path: bytes) -> bytes:
        return to_bytes(
            (await self._call(logins.Resolve(session=self._session, path=to_text(path), one_link=True))).path
        )

    async def rename(self, oldpath: bytes, newpath: bytes) -> None:
        await self._name(oldpath, newpath, "move")

    async def posix_rename(self, oldpath: bytes, newpath: bytes) -> None:
        await self._name(oldpath, newpath, "replace")

    async def link(self, oldpath: bytes, newpath: bytes) -> None:
        await self._name(oldpath, newpath, "link")

    async def symlink(self, oldpath: bytes, newpath: bytes) -> None:
        await self._name(oldpath, newpath, "symlink")

    async def _call(self, request: Request[Reply], content: bytes = b"") -> Reply:
        with as_file_errors():
            return await self._guest.call(request, content)

    async def _name(self, source: bytes, path: bytes, how: Literal["move", "replace", "link", "symlink"]) -> None:
        await self._call(logins.AddName(session=self._session, source=to_text(source), path=to_text(path), how=how))

    async def _get(self, subject: Subject) -> SFTPAttrs:
        return to_attrs(await self._call(logins.GetAttributes(session=self._session, subject=subject)))

    async def _set(self, subject: Subject, attrs: SFTPAttrs) -> None:
        require_signed(attrs.size or 0)
        request = logins.SetAttributes(
            session=self._session,
            subject=subject,
            size=attrs.size,
            mode=None if attrs.permissions is None else stat.S_IMODE(attrs.permissions),
            owner=None if attrs.uid is None or attrs.gid is None else [attrs.uid, attrs.gid],
            times=None if attrs.atime is None or attrs.mtime is None else [attrs.atime, attrs.mtime],
        )
        await self._call(request)

    async def _space(self, subject: Subject) -> SFTPVFSAttrs:
        space = await self._call(logins.GetSpace(session=self._session, subject=subject))
        *counts, flags, longest_name = space.figures
        return SFTPVFSAttrs(*counts, 0, flags & (os.ST_RDONLY | os.ST_NOSUID), longest_name)

    async def _entries(self, path: bytes) -> AsyncGenerator[SFTPName[bytes]]:
        request = logins.ListEntries(session=self._session, path=to_text(path))
        with as_file_errors():
            async with contextlib.aclosing(self._guest.batches(request)) as batches:
                async for batch in batches:
                    for entries in (item.entries for item in batch if isinstance(item, logins.Entries)):
                        for name, attributes in entries.items():
                            if "/" in name:  # A careless client would write outside the folder that it copies to.
                                raise self._guest.fault("it listed a name with a slash")
                            yield SFTPName(to_bytes(name), attrs=to_attrs(attributes))
