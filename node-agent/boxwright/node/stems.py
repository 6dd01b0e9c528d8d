"""Stems: templates that were saved before they looked at an image, so that a new image's first box needs no boot.

A box from a stem reads its image as a disk, and shares none of it with other boxes. So only the first gets one, and the
image's own template is built once the node has a quiet moment.
"""

import asyncio
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from boxwright.crds.shape import SIZES
from boxwright.node.boxes.problems import explain
from boxwright.node.templates import Template, Templates
from boxwright.node.vmm.base import DISK
from boxwright.node.vmm.pool import JailPool

_QUIET_SECONDS, _LONGEST_WAIT = 5, 60
_SIZES = {(shape.cpus, shape.memory, shape.disk): size for size, shape in SIZES.items()}  # So there are three at most.

logger = logging.getLogger(__name__)


class Stems:
    def __init__(self, folder: Path, templates: Templates, pool: JailPool) -> None:
        self._folder = folder / templates.host
        self._templates = templates
        self._pool = pool
        self._wanted: set[Path] = set()
        self._queue: asyncio.Queue[Template] = asyncio.Queue()
        for outdated in set(folder.glob("*")) - {self._folder}:
            shutil.rmtree(outdated)

    def in_place_of(self, missing: Template) -> Template | None:
        """A stem for the box that would have to wait for this template. If there is none, the next image finds one."""
        size = _SIZES.get((missing.shape.cpus, missing.shape.memory, missing.shape.disk))
        if not size or not missing.blank_disk or missing.volumes or missing.folder in self._wanted:
            return None
        stem = replace(missing, folder=self._folder / size, blank_disk=self._folder / size / DISK, is_stem=True)
        has_stem = stem.folder.exists()
        if (later := missing if has_stem else stem).folder not in self._wanted:
            self._wanted.add(later.folder)
            self._queue.put_nowait(later)
        return stem if has_stem else None

    def in_use(self) -> set[Path]:
        return self._wanted

    async def run(self) -> NoReturn:
        while True:
            template = await self._queue.get()
            await self._lull()
            try:
                await self._templates.ensure(template)
            except Exception as error:
                logger.warning("Could not build %s ahead of its next box: %s", template.folder, explain(error))
            self._wanted.remove(template.folder)

    async def _lull(self) -> None:
        for _ in range(_LONGEST_WAIT // _QUIET_SECONDS):
            await asyncio.sleep(_QUIET_SECONDS)
            if not (self._pool.is_busy() or self._templates.is_building):
                return
