"""A clone's RAM, reached from outside its VMM. Everything here blocks.

The VMM maps MEMORY privately, so the kernel knows which pages the guest has written: they no longer belong to the file.
Saving only those makes a save cost what the box has written, and not what its RAM could hold.
"""

import ctypes
import mmap
import os
import re
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from boxwright.linux.libc import libc
from boxwright.node.disks import Extent, copy_data, require_room
from boxwright.node.vmm.base import MEMORY, PATCH, VmmError
from boxwright.node.vmm.baseline import Baseline
from boxwright.node.vmm.confinement import FILES
from boxwright.node.vmm.jail import Jail

# Each restore copies a patch into its own pages. Past this size, a new memory file that they all share is cheaper.
LARGEST_PATCH = 24 << 20

_BASE = ".base"
_PIECE = 1 << 20
_ZEROS = bytes(_PIECE)
_PRESENT, _SWAPPED, _OF_A_FILE = 0x80, 0x40, 0x20  # In the top byte of a page's entry in `pagemap`.
_IS_WRITTEN = bytes(bool(flags & (_PRESENT | _SWAPPED)) and not flags & _OF_A_FILE for flags in range(256))
_IS_SOFT_DIRTY = bytes(flags >> 7 for flags in range(256))  # By the byte below that.
_VECTOR = struct.Struct("PN")
_SCAN_SIZE = 1 << 30


class _Mapping(NamedTuple):
    address: int
    offset: int
    length: int


class Captured(NamedTuple):
    folder: Path
    written: list[Extent]
    is_patch: bool
    baseline: Baseline | None = None  # That the whole file is to become.

    def complete(self) -> list[Extent]:
        """Do what need not hold the VM up. Returns the patch, which is empty if the memory file is whole."""
        if self.is_patch:
            return self.written
        with (self.folder / _BASE).open("rb", buffering=0) as base, (self.folder / MEMORY).open("r+b") as whole:
            position = 0
            for offset, length in (*self.written, (base.seek(0, os.SEEK_END), 0)):
                copy_data(base.fileno(), whole.fileno(), position, offset)
                position = offset + length
        (self.folder / _BASE).unlink()
        if self.baseline:
            self.baseline.complete(self.folder / MEMORY)
        return []


def capture(jail: Jail, size: int, folder: Path, baseline: Baseline, *, whole: bool = False) -> Captured:
    """Take what a paused clone has written: as a PATCH to an earlier MEMORY, or as the start of a new one."""
    ram = _Ram(jail, size)
    if not (has_baseline := baseline.link(folder / _BASE)):
        jail.take(MEMORY, folder, _BASE)
    written = ram.written(recently=has_baseline)
    require_room(folder, total := sum(length for _, length in written))
    if not whole and total <= LARGEST_PATCH:
        with (folder / PATCH).open("wb", buffering=_PIECE) as patch:
            patch.writelines(piece for _, piece in ram.read(written))
        if is_dense(folder / PATCH):
            (folder / _BASE).rename(folder / MEMORY)
            return Captured(folder, written, is_patch=True)
        (folder / PATCH).unlink()
    with (folder / MEMORY).open("wb") as file:
        file.truncate(size)
        for offset, piece in ram.read(written):
            if not _ZEROS.startswith(piece):
                file.seek(offset)
                file.write(piece)
    if not ram.written(recently=True):  # The kernel does not mark pages.
        return Captured(folder, written, is_patch=False)
    baseline.begin(jail)
    return Captured(folder, written, is_patch=False, baseline=baseline)


def apply_patch(jail: Jail, size: int, extents: Sequence[Extent]) -> None:
    """Write the jail's PATCH into the RAM of a VMM that has yet to run."""
    with (
        open(jail.open_process_file("mem", os.O_WRONLY), "wb", buffering=0) as ram,
        jail.reach(PATCH) as path,
        open(path, "rb") as patch,
    ):
        for address, _, length in _Ram(jail, size).locate(extents):
            os.pwrite(ram.fileno(), patch.read(length), address)


def is_dense(path: Path) -> bool:
    """A patch must be. Cloud Hypervisor skips its holes, and some file systems make holes of zeros."""
    with path.open("rb", buffering=0) as file:
        return not (size := file.seek(0, os.SEEK_END)) or file.seek(0, os.SEEK_HOLE) == size


class _Ram:
    """Offsets are those of the memory file."""

    def __init__(self, jail: Jail, size: int) -> None:
        self._jail = jail
        with open(jail.open_process_file("maps"), "rb") as maps:
            lines = (line.split() for line in maps if line.endswith(f"{FILES}/{MEMORY}\n".encode()))
            self._mappings = sorted(map(_parse_mapping, lines), key=lambda mapping: mapping.offset)
        if sum(mapping.length for mapping in self._mappings) != size:
            raise VmmError("the VMM does not map the guest's memory as expected")
        self._size = size

    def written(self, *, recently: bool = False) -> list[Extent]:
        """Since the VM started, or `recently`: since its baseline began."""
        extents, page = [], mmap.PAGESIZE
        for offset, is_written, is_soft_dirty in self._flags:
            marks = is_written
            if recently:
                marks = (int.from_bytes(is_written) & int.from_bytes(is_soft_dirty)).to_bytes(len(marks))
            extents += [(offset + run.start() * page, len(run[0]) * page) for run in re.finditer(b"\1\1*", marks)]
        return extents

    def read(self, extents: Sequence[Extent]) -> Iterator[tuple[int, memoryview]]:
        """Each piece is valid until the next. This call copies once, where /proc copies twice and a page at a time."""
        buffer = bytearray(_PIECE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
        one, no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
        for address, offset, length in self.locate(extents):
            ours, theirs = _VECTOR.pack(start, length), _VECTOR.pack(address, length)
            if libc.process_vm_readv(self._jail.pid or 0, ours, one, theirs, one, no_flags) != length:
                raise VmmError("the VM ended while it was being saved")
            yield offset, memoryview(buffer)[:length]
        self._jail.require_alive()

    def locate(self, extents: Sequence[Extent], longest: int = _PIECE) -> Iterator[_Mapping]:
        for offset, length in extents:
            for mapping in self._mappings:
                end = min(offset + length, mapping.offset + mapping.length)
                for start in range(max(offset, mapping.offset), end, longest):
                    yield _Mapping(mapping.address + start - mapping.offset, start, min(longest, end - start))

    @cached_property
    def _flags(self) -> list[tuple[int, bytes, bytes]]:
        """From an offset on, a byte for each page: whether it is written, and whether it is soft-dirty."""
        flags, page = [], mmap.PAGESIZE
        with open(self._jail.open_process_file("pagemap"), "rb", buffering=0) as pagemap:
            for address, offset, length in self.locate([(0, self._size)], _SCAN_SIZE):
                entries = _read_exactly(pagemap.fileno(), length // page * 8, address // page * 8)
                flags.append((offset, entries[7::8].translate(_IS_WRITTEN), entries[6::8].translate(_IS_SOFT_DIRTY)))
        return flags


def _parse_mapping(fields: list[bytes]) -> _Mapping:
    start, end = (int(each, 16) for each in fields[0].split(b"-"))
    return _Mapping(start, int(fields[2], 16), end - start)


def _read_exactly(descriptor: int, length: int, offset: int) -> bytes:
    if len(data := os.pread(descriptor, length, offset)) < length:
        raise VmmError("the VM ended while it was being saved")
    return data
