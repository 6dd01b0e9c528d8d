"""A save's files as streams of compressed blocks, for an archive or the bucket."""

import os
import struct
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import zstandard
from pydantic import BaseModel, Field

from boxwright.aio.waiting import in_thread
from boxwright.node.damage import SaveError
from boxwright.node.disks import require_room
from boxwright.node.saves.checksums import BLOCK_SIZE, Digest, checksum, data_blocks
from boxwright.node.saves.manifest import Manifest
from boxwright.node.saves.save import Save
from boxwright.node.vmm.base import PATCH
from boxwright.node.vmm.memory import is_dense

FileName = Literal["disk", "image", "system", "memory", "memory-ranges", "config.json", "state.json", "state"]

_BLOCK = struct.Struct("!QI")  # Its offset, and its length when compressed. The file's size and 0 end the stream.
_BLOCKS_AT_ONCE = 8


class Entry(BaseModel, frozen=True):
    size: Annotated[int, Field(ge=0)]
    checksum: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Contents(BaseModel, frozen=True):
    manifest: Manifest
    files: dict[FileName, Entry]

    def unpacked_in(self, folder: Path) -> Save:
        return Save(folder, self.manifest, {name: entry.checksum for name, entry in self.files.items()})


@dataclass(frozen=True)
class Parcel:
    """Files that are ready to be packed."""

    contents: Contents
    paths: Mapping[str, Path]

    @classmethod
    def of(cls, manifest: Manifest, paths: Mapping[str, Path], checksums: Mapping[str, str]) -> Self:
        """It blocks while it works out the checksums that it is not given."""
        files = {
            name: Entry(size=path.stat().st_size, checksum=checksums.get(name) or checksum(path))
            for name, path in sorted(paths.items())
        }
        return cls(Contents.model_validate({"manifest": manifest, "files": files}), paths)

    @classmethod
    def of_save(cls, save: Save) -> Self:
        save.verify(save.checksums)
        return cls.of(save.manifest, {name: save.folder / name for name in save.checksums}, save.checksums)


class Stream:
    def __init__(self, pieces: AsyncIterable[bytes]) -> None:
        self._pieces = aiter(pieces)
        self._rest = memoryview(b"")

    async def has_more(self) -> bool:
        self._rest = self._rest or memoryview(await anext(self._pieces, b""))
        return bool(self._rest)

    async def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not await self.has_more():
                raise SaveError("it ends too soon")
            taken = min(size - len(data), len(self._rest))
            data += self._rest[:taken]
            self._rest = self._rest[taken:]
        return bytes(data)


async def pack(name: str, path: Path, entry: Entry) -> AsyncIterator[bytes]:
    """If the file is not what the entry says, this raises SaveError in place of the stream's end."""
    pieces = _packed(name, path, entry)
    while piece := await in_thread(next, pieces, b""):
        yield piece


def _packed(name: str, path: Path, entry: Entry) -> Iterator[bytes]:
    compressor, digest, parts = zstandard.ZstdCompressor(), Digest(entry.size), []
    for number, (offset, block) in enumerate(data_blocks(path), 1):
        digest.add(offset, block)
        frame = compressor.compress(block)
        parts += [_BLOCK.pack(offset, len(frame)), frame]
        if not number % _BLOCKS_AT_ONCE:
            yield b"".join(parts)
            parts.clear()
    if digest.text() != entry.checksum:
        raise SaveError(f"its file {name!r} is damaged")
    yield b"".join([*parts, _BLOCK.pack(entry.size, 0)])


async def unpack(stream: Stream, path: Path, entry: Entry, limit: int | None = None) -> int:
    """Returns the bytes of data, which `limit` bounds. The stream may be hostile."""
    damaged = SaveError(f"its file {path.name!r} is damaged")
    position = written = 0
    with path.open("xb", buffering=0) as file:
        if path.name == PATCH:
            require_room(file.fileno(), entry.size)
            await in_thread(file.write, bytes(entry.size))
        file.truncate(entry.size)
        batch: list[tuple[int, int, bytes]] = []
        while (header := _BLOCK.unpack(await stream.read(_BLOCK.size))) != (entry.size, 0):
            offset, length = header
            if offset % BLOCK_SIZE or not position <= offset < entry.size or length > 2 * BLOCK_SIZE:
                raise damaged
            position = min(offset + BLOCK_SIZE, entry.size)
            written += position - offset
            if limit is not None and written > limit:
                raise SaveError("it holds more data than the limit")
            batch.append((offset, position - offset, await stream.read(length)))
            if len(batch) == _BLOCKS_AT_ONCE:
                await in_thread(_write, file.fileno(), batch, damaged)
        await in_thread(_write, file.fileno(), batch, damaged)
    if await in_thread(checksum, path) != entry.checksum:
        raise damaged
    if path.name == PATCH and not is_dense(path):
        raise SaveError("the node's file system makes holes of zeros, which this memory cannot have")
    return written


def _write(file: int, batch: list[tuple[int, int, bytes]], damaged: SaveError) -> None:
    require_room(file, len(batch) * BLOCK_SIZE)
    decompressor = zstandard.ZstdDecompressor()
    for offset, size, frame in batch:
        try:
            if zstandard.frame_content_size(frame) != size:  # So much would be allocated.
                raise damaged
            os.pwrite(file, decompressor.decompress(frame, allow_extra_data=False), offset)
        except zstandard.ZstdError:
            raise damaged from None
    batch.clear()
