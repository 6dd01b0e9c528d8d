"""Reads a tar archive that may be made to do harm, as it streams and in constant memory."""

import io
import os
import tarfile
from collections.abc import Iterable, Iterator

from boxwright.sdk.errors import GuestFaultError

_HEADER_LIMIT = 64 << 10  # tarfile holds an entry's headers in memory, whatever size they claim.


class BadArchiveError(GuestFaultError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the box sent a bad archive: {reason}", operation="downloadFiles")


class Archive(io.RawIOBase):
    """Chunks as the file that tarfile reads headers from. It seeks only forwards."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")
        self._position = 0
        self._header_room = _HEADER_LIMIT

    def entries(self) -> Iterator[tarfile.TarInfo]:
        try:
            with tarfile.open(fileobj=self, mode="r:", tarinfo=_Entry) as archive:
                for entry in iter(archive.next, None):
                    if entry.size < 0:
                        raise BadArchiveError(f"its entry {entry.name!r} has a negative size")
                    # Or memory grows with the count of entries.
                    archive.members.clear()  # type: ignore[attr-defined]
                    archive.pax_headers = {}
                    self._header_room = _HEADER_LIMIT
                    yield entry
        except (tarfile.TarError, ValueError, IndexError) as error:
            raise BadArchiveError(str(error)) from None
        for _ in self._chunks:  # An error may still follow the archive's end.
            pass

    def content(self, size: int) -> Iterator[bytes]:
        while size:
            self._rest = self._rest or memoryview(next(self._chunks, b""))
            if not self._rest:
                raise BadArchiveError("it is cut short")
            piece, self._rest = self._rest[:size], self._rest[size:]
            size -= len(piece)
            self._position += len(piece)
            yield piece  # type: ignore[misc]

    def read(self, size: int = -1, /) -> bytes:
        self._header_room -= size
        if size < 0 or self._header_room < 0:
            raise BadArchiveError("one of its headers is too long")
        return b"".join(self.content(size))

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if offset < self._position:
            raise BadArchiveError("its entries overlap")
        for _ in self.content(offset - self._position):
            pass
        return offset


class _Entry(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> "_Entry":
        """tarfile takes a damaged header for the archive's end, which would hide the loss of what follows."""
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if any(buf):
                raise BadArchiveError(f"one of its headers is damaged: {error}") from None
            raise
