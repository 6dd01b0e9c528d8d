"""Puts what is copied out of a box on the local disk. The box is hostile, so nothing that it sends is believed.

Every write goes through a descriptor of its folder and follows no link, so it lands below the destination or nowhere.
"""

import errno
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from boxwright.api.files import FileInfo
from boxwright.sdk.archive import Archive, BadArchiveError
from boxwright.sdk.results import Copied

_DEEPEST = 256


def save_file(chunks: Iterable[bytes], path: Path, *, like: FileInfo, overwrite: bool) -> Copied:
    with _folder_of(path) as folder:
        return Copied(1, _write(folder, path.name, chunks, like.mode, like.modified, overwrite))


def save_private(chunks: Iterable[bytes], path: Path) -> int:
    """Returns its size."""
    with _folder_of(path) as folder:
        return _write(folder, path.name, chunks, 0o600, time.time(), overwrite=True)


def save_tree(chunks: Iterable[bytes], destination: Path, top: str, *, overwrite: bool, mode: int = 0o777) -> Copied:
    """Unpack a tar archive into `destination`, or into its folder `top`. If that is new, it gets `mode`."""
    copied, source, root = Copied(), Archive(chunks), destination / top
    with (
        _opened(destination, 0o777 if top else mode) as outer,
        _Walker(outer) as entrance,
        _Walker(entrance.enter(_parts(top), mode)) as walker,
    ):
        for entry in source.entries():
            parts = _parts(entry.name)
            try:
                if entry.isdir():
                    if parts:
                        walker.enter(parts, entry.mode)
                elif not parts:
                    raise BadArchiveError("one of its files has no name")
                elif entry.isreg() and not entry.issparse():
                    folder, content = walker.enter(parts[:-1]), source.content(entry.size)
                    copied.size += _write(folder, parts[-1], content, entry.mode, entry.mtime, overwrite)
                    copied.files += 1
                elif entry.issym() and _stays_inside(entry.linkname, depth=len(parts) - 1):
                    _link(walker.enter(parts[:-1]), parts[-1], entry.linkname, overwrite)
                else:
                    copied.skip("/".join(parts))
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(root.joinpath(*parts))) from None
    return copied


def _parts(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise BadArchiveError(f"its entry {name!r} leads out of the destination")
    if len(parts) > _DEEPEST:
        raise BadArchiveError(f"it is more than {_DEEPEST} folders deep")
    return parts


def _stays_inside(target: str, depth: int) -> bool:
    """Only leading steps up can be counted: one that follows a name could undo a jump through another link."""
    steps = [step for step in target.split("/") if step not in ("", ".")]
    ups = steps.count("..")
    return not target.startswith("/") and "\0" not in target and ups <= depth and steps[:ups] == [".."] * ups


def _write(folder: int, name: str, chunks: Iterable[bytes], mode: int, modified: float, overwrite: bool) -> int:
    if stat.S_ISREG(old := _mode_to_replace(folder, name, overwrite)):
        mode &= old | 0o700  # What was private stays so.
    with _staged(folder, name) as temporary:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777, dir_fd=folder)
        with open(descriptor, "wb") as file:
            size = sum(map(file.write, chunks))
            file.flush()
            with suppress(OverflowError, ValueError):
                os.utime(descriptor, (modified, modified))
    return size


def _link(folder: int, name: str, target: str, overwrite: bool) -> None:
    _mode_to_replace(folder, name, overwrite)
    with _staged(folder, name) as temporary:
        os.symlink(target, temporary, dir_fd=folder)


def _mode_to_replace(folder: int, name: str, overwrite: bool) -> int:
    """Of what has that name, or 0. Raises if it must stay."""
    try:
        mode = os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return 0
    if not overwrite:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode) or stat.S_ISDIR(mode)):
        raise FileExistsError(errno.EEXIST, "A download replaces no device, pipe or socket", name)
    return mode


@contextmanager
def _staged(folder: int, name: str) -> Iterator[str]:
    """A temporary name, which becomes `name` only if all goes well."""
    temporary = f".boxwright-{secrets.token_hex(8)}"
    try:
        yield temporary
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=folder)
        raise


def _folder_of(file: Path) -> AbstractContextManager[int]:
    if file.is_symlink():  # Such as /dev/stdout.
        raise FileExistsError(errno.EEXIST, "A download of one file neither follows nor replaces a link", str(file))
    return _opened(file.parent)


@contextmanager
def _opened(folder: Path, mode: int = 0o777) -> Iterator[int]:
    folder.mkdir(mode & 0o777 | 0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class _Walker:
    """Opens folders below one root, and keeps the last open for the entries that follow it."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._parts: list[str] = []
        self._descriptor = os.dup(root)

    def __enter__(self) -> "_Walker":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def enter(self, parts: list[str], mode: int = 0o777) -> int:
        if parts[: len(self._parts)] != self._parts:
            self._move(os.dup(self._root), [])
        for part in parts[len(self._parts) :]:
            with suppress(FileExistsError):
                os.mkdir(part, mode & 0o777 | 0o700, dir_fd=self._descriptor)
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            self._move(os.open(part, flags, dir_fd=self._descriptor), [*self._parts, part])
        return self._descriptor

    def _move(self, descriptor: int, parts: list[str]) -> None:
        os.close(self._descriptor)
        self._descriptor, self._parts = descriptor, parts
