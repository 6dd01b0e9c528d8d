"""One pull, from nothing to a published folder."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from boxwright.aio.waiting import in_thread
from boxwright.crds.box import ResolvedImage
from boxwright.crds.image import is_loaded
from boxwright.crds.image_source import ImageSource
from boxwright.linux.files import publish
from boxwright.node.images.download import Progress, download, size_of
from boxwright.node.images.limits import supervised, watch_free_space, watch_size, watch_time
from boxwright.node.images.pack import pack
from boxwright.node.images.stored import DISK, LAYERS, LAYOUT, RECORD, Record
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.manifests import blob_path


async def pull(
    image: ResolvedImage,
    source: ImageSource,
    folder: Path,
    scratch: Path,
    known_layers: Sequence[Path],
    progress: Progress,
) -> None:
    """However this ends, `folder` is whole or absent. The caller removes `scratch`."""
    draft, work = scratch / "draft", scratch / "work"

    async def fill_draft() -> None:
        fetched = await download(source, image.manifest_digest, scratch, known_layers, progress)
        config = await supervised(pack(fetched, work, draft / DISK), watch_size(work), watch_time())
        record = Record(
            repository=image.repository,
            manifest_digest=image.manifest_digest,
            download_size=size_of(fetched.layers),
            config=config,
        )
        (draft / RECORD).write_text(record.model_dump_json())
        if is_loaded(image.repository):
            shutil.copytree(fetched.layout, draft / LAYOUT, copy_function=os.link)
        elif source.endpoints:  # The image's next version will share most of them.
            for digest in {layer.digest for layer in fetched.layers}:
                blob_path(fetched.layout, digest).rename(draft / LAYERS / digest)

    try:
        for path in (scratch, work, draft, draft / LAYERS):
            path.mkdir(mode=0o700)
        await supervised(fill_draft(), watch_free_space(scratch))
        await in_thread(publish, draft, folder)
    except OSError as error:
        raise RegistryError(Reason.PULL_FAILED, f"the node could not store the image: {error}") from error
