"""Paths, attributes and errors between SFTP's form and the guest's. Neither side's values are trusted to fit."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator

import asyncssh
from asyncssh import SFTPAttrs

from boxwright.api.errors import ApiError
from boxwright.gateway.ssh.visit import words_for
from boxwright.protocol import logins
from boxwright.protocol.errors import GuestError

_TYPES = {
    stat.S_IFREG: asyncssh.FILEXFER_TYPE_REGULAR,
    stat.S_IFDIR: asyncssh.FILEXFER_TYPE_DIRECTORY,
    stat.S_IFLNK: asyncssh.FILEXFER_TYPE_SYMLINK,
}
_ERROR_NUMBERS = {name: number for number, name in errno.errorcode.items()} | {"EPERM": errno.EACCES}
_LONGEST_NAME = 4096
_32_BITS = 0xFFFFFFFF


@contextlib.contextmanager
def as_file_errors() -> Iterator[None]:
    try:
        yield
    except GuestError as error:
        raise OSError(_ERROR_NUMBERS.get(error.code, errno.EIO), words_for(error)) from None
    except ApiError as error:
        raise OSError(errno.EIO, words_for(error)) from None


def require_signed(position: int) -> None:
    if position >> 63:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


def to_text(path: bytes) -> str:
    return path.decode(errors="surrogateescape")


def to_bytes(path: str) -> bytes:
    if len(path) > _LONGEST_NAME:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    return path.encode(errors="surrogateescape")


def mode_of(attrs: SFTPAttrs, default: int) -> int:
    return default if attrs.permissions is None else stat.S_IMODE(attrs.permissions)


def to_attrs(found: logins.Attributes) -> SFTPAttrs:
    def fitted(number: int) -> int:
        return max(0, min(number, _32_BITS))

    mode = found.mode & 0xFFFF
    return SFTPAttrs(
        type=_TYPES.get(stat.S_IFMT(mode), asyncssh.FILEXFER_TYPE_SPECIAL),
        size=max(found.size, 0),
        uid=fitted(found.uid),
        gid=fitted(found.gid),
        permissions=mode,
        atime=fitted(found.accessed),
        mtime=fitted(found.modified),
        nlink=fitted(found.links),
    )
