"""The node's side of exporting a snapshot to a file, and of importing one."""

import asyncio
import secrets

from boxwright.aio.waiting import in_thread
from boxwright.crds.node_link import BUFFER_BYTES, Imported, Opened, as_line, read_pieces, write_pieces
from boxwright.crds.snapshot import Upload
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.saves import SaveError, empty_folder
from boxwright.node.saves.archive import read_archive, write_archive
from boxwright.node.saves.packing import Parcel
from boxwright.node.snapshots import Snapshots
from boxwright.registry.manifests import HOST_ARCHITECTURE

_CLAIM_SECONDS = 600


async def export_snapshot(
    snapshots: Snapshots, uid: str, _: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        snapshot, save = await snapshots.own(uid)
        parcel = await in_thread(Parcel.of_save, save)
    except Exception as error:
        writer.write(as_line(Opened(refusal=explain(error).message)))
        return
    writer.write(as_line(Opened()))
    storage = snapshot.status.storage
    architecture = (storage and storage.architecture) or HOST_ARCHITECTURE
    try:
        with save.in_use():
            await write_pieces(write_archive(parcel, architecture, snapshot.status.inherited or {}), writer)
    except (SaveError, FileNotFoundError):  # The gateway misses the end, and so does its client.
        writer.transport.abort()


async def import_snapshot(
    snapshots: Snapshots, namespace: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    id = secrets.token_hex(16)
    try:
        async with empty_folder(snapshots.upload_folder(namespace, id)) as folder:
            header = await read_archive(read_pieces(reader), folder, namespace, HOST_ARCHITECTURE)
            await in_thread((save := header.unpacked_in(folder)).seal)
            snapshots.room.keep(save.own_bytes())
            upload = Upload(
                node_name=snapshots.node,
                id=id,
                architecture=header.architecture,
                image_digest=header.manifest.image.digest,
                settings=header.settings,
            )
            writer.write(as_line(Imported(upload=upload, has_memory=header.manifest.memory is not None)))
            await asyncio.wait_for(reader.read(BUFFER_BYTES), _CLAIM_SECONDS)
    except SaveError as error:
        writer.write(as_line(Imported(reason="InvalidFile", message=f"the file cannot be imported: {error}")))
    except (EOFError, ConnectionError, TimeoutError):
        writer.transport.abort()
    except (OSError, Problem) as error:
        problem = explain(error)
        writer.write(as_line(Imported(reason=problem.reason, message=problem.message)))
