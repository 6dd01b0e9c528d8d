"""Reads local files and trees for a box, in constant memory."""

import errno
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from boxwright.sdk.results import Copied

CHUNK_SIZE = 1 << 20
_TAR_TYPES = {stat.S_IFREG: tarfile.REGTYPE, stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}

Entry = tuple[str, str, os.stat_result]  # A local path, its name in the archive, and what is there.


def read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_SIZE), b"")


def read_file(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        yield from read_chunks(file)


class Tree:
    """A local file or folder, which is named `top` in its archive."""

    def __init__(self, source: Path, top: str, *, follow_links: bool) -> None:
        self.copied = Copied()
        self._entries = partial(_walk, str(source), top, follow_links)

    def size(self) -> int:
        """About how long the archive is."""
        sizes = (found.st_size if stat.S_ISREG(found.st_mode) else 0 for _, _, found in self._entries())
        return sum(tarfile.BLOCKSIZE + size + -size % tarfile.BLOCKSIZE for size in sizes)

    def pack(self) -> Iterator[bytes]:
        self.copied = Copied()
        return _joined(_pieces(self._entries(), self.copied))


def pack_entries(entries: Iterable[Entry], *, mtime: int) -> Iterator[bytes]:
    return _joined(_pieces(entries, Copied(), mtime))


def _walk(path: str, name: str, follow_links: bool, ancestors: tuple[tuple[int, int], ...] = ()) -> Iterator[Entry]:
    # The source itself is followed: whoever names a link means what it points at.
    found = os.stat(path, follow_symlinks=follow_links or not ancestors)
    yield path, name, found
    if stat.S_ISDIR(found.st_mode):
        if (identity := (found.st_dev, found.st_ino)) in ancestors:
            raise OSError(errno.ELOOP, "A link leads back to a folder that holds it", path)
        for child in sorted(os.listdir(path)):
            yield from _walk(f"{path}/{child}", f"{name}/{child}", follow_links, (*ancestors, identity))


def _pieces(entries: Iterable[Entry], copied: Copied, mtime: int | None = None) -> Iterator[bytes]:
    for path, name, found in entries:
        if not (kind := _TAR_TYPES.get(stat.S_IFMT(found.st_mode))):
            copied.skip(path)
            continue
        entry = tarfile.TarInfo(name)
        entry.type, entry.mode, entry.mtime = kind, stat.S_IMODE(found.st_mode), mtime or int(found.st_mtime)
        entry.linkname = os.readlink(path) if entry.issym() else ""
        entry.size = found.st_size if entry.isreg() else 0
        yield entry.tobuf()
        if entry.isreg():
            yield from _content(path, entry.size)
            copied.files += 1
            copied.size += entry.size
    yield bytes(2 * tarfile.BLOCKSIZE)


def _content(path: str, size: int) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        remaining = size
        while remaining:
            if not (data := file.read(min(remaining, CHUNK_SIZE))):
                raise OSError(errno.EIO, "The file shrank while it was being copied", path)
            remaining -= len(data)
            yield data
    yield bytes(-size % tarfile.BLOCKSIZE)


def _joined(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Every chunk costs a frame at each hop, so small files travel together."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= CHUNK_SIZE // 4:
            yield b"".join(batch)
            batch, size = [], 0
    if size:
        yield b"".join(batch)
