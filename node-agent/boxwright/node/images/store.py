"""The images that a node holds."""

import asyncio
import contextlib
import hashlib
import os
import secrets
import subprocess
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path

from boxwright.aio.shared import SharedTasks
from boxwright.aio.waiting import in_thread, uninterrupted
from boxwright.crds.box import ResolvedImage
from boxwright.crds.image import is_loaded
from boxwright.crds.image_source import ImageSource
from boxwright.crds.node_report import ImageReport
from boxwright.linux.files import publish
from boxwright.node.images.eviction import may_remove, survey
from boxwright.node.images.folders import REMOVE, remove
from boxwright.node.images.pull import pull
from boxwright.node.images.stored import DISK, LAYERS, RECORD, TEMPLATES, ImageConfig, Record, StoredImage
from boxwright.registry.errors import RegistryError

# A loaded image cannot be pulled again. So long it has, after its load or a restart, for an Image to pin it.
LOADED_GRACE_SECONDS = 600


class ImageStore:
    """One folder an image. Names that start with a dot are unfinished or half removed, and go at the next start."""

    def __init__(self, folder: Path, cache_size: int, on_change: Callable[[], None]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)  # Unpacking leaves a stranger's setuid programs and devices in here.
        subprocess.run([*REMOVE, *folder.glob(".*"), *folder.glob(f"*/{TEMPLATES}/.*")], check=True)
        self._folder = folder
        self._cache_size = cache_size
        self._on_change = on_change
        self._images = {path: StoredImage.load(path) for path in folder.iterdir()}
        self._unfinished: dict[Path, ImageReport] = {}
        self._pins: Counter[Path] = Counter()
        self._pulls: SharedTasks[Path, tuple[ImageSource, RegistryError] | None] = SharedTasks()
        self._removals: set[asyncio.Task[None]] = set()
        self._evicting = asyncio.Lock()
        self._opened_at = time.time()

    def folder_of(self, image: ResolvedImage) -> Path:
        """Where the image is, or will be. The repository is part of the key, since access is granted by repository."""
        return self._folder / hashlib.sha256(f"{image.repository}@{image.manifest_digest}".encode()).hexdigest()[:32]

    def get(self, image: ResolvedImage) -> StoredImage | None:
        return self._images.get(self.folder_of(image))

    async def ensure(self, image: ResolvedImage, source: Callable[[], Awaitable[ImageSource]]) -> StoredImage:
        """Return the image, pulling it if need be, or raise RegistryError."""
        with self.pin(image) as folder:
            while folder not in self._images:
                own_source = await source()
                if failure := await self._pulls.run(folder, partial(self._pull, image, own_source)):
                    tried, error = failure
                    if tried == own_source:  # Otherwise another's login failed, and ours gets its turn.
                        raise error
            os.utime(folder)
            return self._images[folder]

    async def adopt(self, image: ResolvedImage, disk: Path, config: ImageConfig) -> None:
        """Take an image from saved state, so that its boxes need no registry. The caller vouches for it."""
        folder = self.folder_of(image)
        record = Record(
            repository=image.repository, manifest_digest=image.manifest_digest, download_size=0, config=config
        )

        async def link() -> None:
            async with self.scratch() as draft:
                (draft / LAYERS).mkdir()
                (draft / DISK).hardlink_to(disk)
                (draft / RECORD).write_text(record.model_dump_json())
                await in_thread(publish, draft, folder)
                self._images[folder] = StoredImage.load(folder)
            self._on_change()

        while folder not in self._images:
            await self._pulls.run(folder, lambda: uninterrupted(link()))

    @contextlib.contextmanager
    def pin(self, image: ResolvedImage) -> Iterator[Path]:
        """Keep the image's folder from eviction meanwhile, and a failure to pull it in the reports."""
        folder = self.folder_of(image)
        self._pins[folder] += 1
        try:
            yield folder
        finally:
            self._pins[folder] -= 1
            if not self._pins[folder]:
                del self._pins[folder]
                self._report(folder, None)

    def held(self) -> list[StoredImage]:
        return list(self._images.values())

    def known_layers(self, image: ResolvedImage) -> list[Path]:
        """A manifest can name any digest, so taking layers from other repositories would leak private ones."""
        return [each.folder / LAYERS for each in self._images.values() if each.repository == image.repository]

    def pinned(self) -> set[Path]:
        cutoff = time.time() - LOADED_GRACE_SECONDS
        return set(self._pins) | {
            folder
            for folder, image in self._images.items()
            if is_loaded(image.repository) and max(self._opened_at, folder.stat().st_mtime) > cutoff
        }

    @contextlib.asynccontextmanager
    async def scratch(self) -> AsyncIterator[Path]:
        """An empty folder on the store's disk."""
        folder = self._scratch_name()
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            await uninterrupted(remove(folder))

    def reports(self) -> list[ImageReport]:
        held = [image.report for image in self._images.values()]
        return held + [report for folder, report in self._unfinished.items() if folder not in self._images]

    async def evict(self, in_use: Callable[[], set[Path]]) -> None:
        """Remove the least recently used templates and images until the rest fit, or all of it is in use or pinned."""
        async with self._evicting:
            candidates = await asyncio.to_thread(survey, list(self._images))
            excess = sum(candidate.size for candidate in candidates) - self._cache_size
            for candidate in candidates:
                # There is no await between the check and the rename, so nothing can start to use the folder.
                if excess > 0 and may_remove(candidate, in_use() | self.pinned()):
                    doomed = candidate.folder.rename(self._scratch_name())
                    self._images.pop(candidate.folder, None)
                    excess -= candidate.size
                    self._on_change()
                    await remove(doomed)

    async def settle(self) -> None:
        """Wait until finished pulls have cleaned up after themselves."""
        await asyncio.gather(*self._removals)

    async def _pull(self, image: ResolvedImage, source: ImageSource) -> tuple[ImageSource, RegistryError] | None:
        """Return a failure with the source that it came from."""
        folder = self.folder_of(image)
        if folder in self._images:
            return None
        report = ImageReport(repository=image.repository, manifest_digest=image.manifest_digest, state="Pulling")

        def progress(done: int, total: int) -> None:
            self._report(folder, report.replace(bytes_done=done, bytes_total=total))

        scratch, outcome = self._scratch_name(), None
        progress(0, 0)
        try:
            await pull(image, source, folder, scratch, self.known_layers(image), progress)
        except RegistryError as error:
            outcome = report.replace(state="Failed", message=error.message)
            return source, error
        finally:
            if folder.exists():  # Also when cancelled at the last moment.
                self._images[folder] = StoredImage.load(folder)
                self._remove_later(scratch)
            else:
                await uninterrupted(remove(scratch))
            self._report(folder, outcome)
        return None

    def _remove_later(self, scratch: Path) -> None:
        """Deleting the unpacked files takes a tenth as long as the pull, and no box need wait for that."""
        removal = asyncio.create_task(remove(scratch))
        self._removals.add(removal)
        removal.add_done_callback(self._removals.discard)

    def _report(self, folder: Path, report: ImageReport | None) -> None:
        previous = self._unfinished.pop(folder, None)
        if report:
            self._unfinished[folder] = report
        if report != previous:
            self._on_change()

    def _scratch_name(self) -> Path:
        return self._folder / f".{secrets.token_hex(8)}"
