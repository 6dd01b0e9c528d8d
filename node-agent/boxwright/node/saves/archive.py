"""A save as one file, for export and import. docs/saved-state.md has its format."""

import hashlib
import struct
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path
from typing import Literal

from blake3 import blake3
from pydantic import ValidationError

from boxwright.crds.box import BoxSpec
from boxwright.crds.origin import Inheritance
from boxwright.crds.portable import imported_image, portable_settings
from boxwright.crds.units import GIB, MIB, TIB, format_quantity
from boxwright.node.damage import SaveError
from boxwright.node.images.limits import MAX_IMAGE_BYTES
from boxwright.node.network import GuestNetwork
from boxwright.node.run import Run
from boxwright.node.saves.manifest import FORMAT, Manifest, Memory
from boxwright.node.saves.packing import Contents, Parcel, Stream, pack, unpack
from boxwright.node.vmm.base import DISK, IMAGE, MEMORY, PATCH, SYSTEM
from boxwright.node.vmm.memory import LARGEST_PATCH

MAGIC = b"BOXWRIGHT-SAVE\r\n"
MOST_DATA = 128 * GIB

_LEAD = struct.Struct("!II32s")  # The format, and the header's length and BLAKE3.
_LARGEST_HEADER = 2 * MIB
_LARGEST_FILES = {DISK: 8 * TIB, IMAGE: MAX_IMAGE_BYTES, MEMORY: TIB, SYSTEM: 4 * GIB, PATCH: LARGEST_PATCH}
_LARGEST_OTHER = 64 * MIB
_DEVICE_FILES = {"qemu": {"state"}, "cloud-hypervisor": {"config.json", "state.json"}}
_OF_THE_GUEST = {"jail", "boot_id", "vmm", "vmm_label", "started_at", "image", "main_started", "main_finished", "ready"}


class Header(Contents, frozen=True):
    architecture: Literal["amd64", "arm64"]
    settings: Inheritance


async def write_archive(parcel: Parcel, architecture: str, inherited: Inheritance) -> AsyncIterator[bytes]:
    header = Header.model_validate(
        dict(parcel.contents, architecture=architecture, settings=portable_settings(inherited))
    )
    text = header.model_dump_json().encode()
    yield MAGIC + _LEAD.pack(FORMAT, len(text), blake3(text).digest()) + text
    for name, entry in header.files.items():
        async for piece in pack(name, parcel.paths[name], entry):
            yield piece


async def read_archive(pieces: AsyncIterable[bytes], folder: Path, namespace: str, architecture: str) -> Header:
    """Unpack a stranger's file into an empty folder. Returns what may be believed of it, or raises SaveError."""
    stream = Stream(pieces)
    header = await _read_header(stream)
    if header.architecture != architecture:
        raise SaveError(f"it is for {header.architecture}, and the node is {architecture}")
    _check_files(header)
    header = _disarmed(header, namespace)
    room = MOST_DATA
    for name, entry in header.files.items():
        room -= await unpack(stream, folder / name, entry, room)
    if await stream.has_more():
        raise SaveError("it goes on after its end")
    return header


async def _read_header(stream: Stream) -> Header:
    if await stream.read(len(MAGIC)) != MAGIC:
        raise SaveError("it is not an exported snapshot")
    format, length, digest = _LEAD.unpack(await stream.read(_LEAD.size))
    if format != FORMAT:
        raise SaveError(f"it has format {format}, and this release reads format {FORMAT}")
    if length > _LARGEST_HEADER or blake3(text := await stream.read(length)).digest() != digest:
        raise SaveError("its header is damaged")
    try:
        header = Header.model_validate_json(text)
        return header.model_copy(update={"settings": portable_settings(header.settings)})
    except ValidationError as error:
        fault = error.errors()[0]
        raise SaveError(
            f"its header is invalid: {'.'.join(map(str, fault['loc'])):.100}: {fault['msg']:.200}"
        ) from None


def _check_files(header: Header) -> None:
    manifest, memory = header.manifest, header.manifest.memory
    sizes: dict[str, int] = {name: entry.size for name, entry in header.files.items()}
    for name, size in sizes.items():
        if size > (limit := _LARGEST_FILES.get(name, _LARGEST_OTHER)):
            raise SaveError(f"its file {name!r} is larger than the limit of {format_quantity(limit)}")
    needed = {DISK, IMAGE} | ({SYSTEM, MEMORY, *_DEVICE_FILES[memory.run.vmm]} if memory else set())
    if sizes.keys() - ({PATCH} if memory else set()) != needed:
        raise SaveError(f"it should hold the files {', '.join(sorted(needed))}")
    # Budgets count these figures, and not the files.
    if not 0 < sizes[DISK] <= manifest.disk_size <= _LARGEST_FILES[DISK]:
        raise SaveError("its disk is not of the size that it states")
    if memory and not _is_consistent(memory, sizes):
        raise SaveError("its memory is not as it states")


def _is_consistent(memory: Memory, sizes: dict[str, int]) -> bool:
    size = memory.run.spec.shape.memory
    return (
        sizes[MEMORY] == size
        and memory.needs.vmm.partition(" ")[0] == memory.run.vmm
        and sum(length for _, length in memory.patch) == sizes.get(PATCH, 0)
        and all(0 <= offset < offset + length <= size for offset, length in memory.patch)
    )


def _disarmed(header: Header, namespace: str) -> Header:
    manifest = header.manifest
    content = f"imported {header.files['image'].checksum} {manifest.image_config.model_dump_json()}"
    image = imported_image(namespace, header.architecture, f"sha256:{hashlib.sha256(content.encode()).hexdigest()}")
    settings = BoxSpec.model_validate(header.settings)
    if settings.shape.disk < manifest.disk_size:
        settings = settings.replace(resources=settings.resources.replace(disk=manifest.disk_size))
    manifest = manifest.model_copy(update={"image": image, "memory": _disarmed_memory(manifest)})
    return header.model_copy(update={"manifest": manifest, "settings": settings.inheritance()})


def _disarmed_memory(manifest: Manifest) -> Memory | None:
    """Its security settings stay, so that only a box which asks for the same can run it."""
    if not (memory := manifest.memory):
        return None
    spec = memory.run.spec
    spec = BoxSpec.model_validate(portable_settings(spec.inheritance())).replace(security=spec.security)
    # The network is none that a guest is ever told, so this one will be told afresh.
    run = Run(**memory.run.model_dump(include=_OF_THE_GUEST), spec=spec, network=GuestNetwork({}, "unknown"))
    return memory.model_copy(update={"run": run})
