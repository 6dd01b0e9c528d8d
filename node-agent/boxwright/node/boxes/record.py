"""What a node remembers of a box across its own restarts, in a folder beside the box's disk."""

import asyncio
import shutil
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from boxwright.crds.box import Box, BoxSpec, Exec, ExecStatus, MainStatus, ResolvedImage
from boxwright.crds.box_status import EgressStatus
from boxwright.linux.files import fsync_path, replace_durably
from boxwright.node.run import Run
from boxwright.node.saves import Save, SaveError, empty_folder
from boxwright.node.vmm.base import DISK
from boxwright.node.volumes.attachment import Attachment

_RECORD = "record.json"
_DRAFT = ".draft"
_LONGEST_TTL = 1000 * 365 * 86400  # Dates end with the year 9999.


class Halt(BaseModel):
    """Why a box whose spec says Running does not run. It lasts until the spec asks for a restart."""

    reason: Literal["Died", "Expired"]
    message: str
    restart_token: str | None


class Pause(BaseModel):
    """The box's memory is in its folder, and is valid with its disk as that is now."""

    generation: int | None  # Of the spec that it was paused under. A later one wakes it, and so does none.
    restart_token: str | None
    copied: bool = False  # The memory is that of a snapshot or a parent.
    volumes: list[Attachment] = []  # It keeps them, so that no disk changes under its memory.


class Record(BaseModel):
    format: Literal[1] = 1
    disk_size: int = 0  # Until a start has succeeded, the disk holds nothing worth keeping and counts as none.
    run: Run | None = None
    pause: Pause | None = None
    halt: Halt | None = None
    lifetime_start: datetime | None = None  # What the ttl counts from. A restart of the node does not move it.
    renew_token: str | None = None
    reset_token: str | None = None
    image: str | None = None  # The digest of the manifest that the disk was written over.
    was_reset: bool = False  # So it does not return to the snapshot or parent that it came from.
    moves: int = 0  # The Box's count when it came here.
    egress: EgressStatus | None = None
    main: MainStatus | None = None
    execs: list[ExecStatus] = []  # An entry is saved before its command starts, so that it never starts twice.
    files: dict[str, str] = {}  # For each path written, a digest of its content and mode.

    @property
    def running_exec(self) -> ExecStatus | None:
        return self.execs[-1] if self.execs and self.execs[-1].state == "Running" else None

    @property
    def volumes(self) -> list[Attachment]:
        return holder.volumes if (holder := self.run or self.pause) else []

    @property
    def has_expired(self) -> bool:
        return self.halt is not None and self.halt.reason == "Expired"

    def expiry(self, spec: BoxSpec) -> datetime | None:
        if not self.lifetime_start or not spec.lifecycle.ttl:
            return None
        return self.lifetime_start + timedelta(seconds=min(spec.lifecycle.ttl, _LONGEST_TTL))

    def is_dozing(self, box: Box) -> bool:
        """Whether it is paused only until it is wanted."""
        is_unedited = self.pause is not None and self.pause.generation == box.metadata.generation
        return is_unedited and box.spec.state == "Running" and not self.halt

    def suits(self, image: ResolvedImage | None) -> bool:
        return not self.disk_size or image is None or self.image in (None, image.manifest_digest)

    def note_disk(self, box: Box, size: int) -> None:
        """The box starts on a disk of its present image and reset."""
        assert box.status.image
        self.disk_size, self.main = size, None
        self.reset_token, self.image = box.accepted_reset, box.status.image.manifest_digest

    def skip_the_rest(self, wanted: list[Exec]) -> None:
        self.execs += [ExecStatus(name=entry.name, state="Skipped") for entry in wanted[len(self.execs) :]]


class BoxFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.disk = path / DISK
        self._saved_state = path / "saved"
        self._paused: Save | None = None
        self.is_new = not (path / _RECORD).exists()
        self.record, self.damage = Record(), ""
        try:
            if not self.is_new:
                self.record = Record.model_validate_json((path / _RECORD).read_bytes())
        except (OSError, ValidationError) as error:  # Damaged, or from a later release. Nothing may overwrite it.
            self.damage = f"cannot read {path / _RECORD}: {error}"
        self.has_unsaved_disk = False
        self._saved = self.record.model_dump_json()
        self._saving: asyncio.Future[None] | None = None

    async def save(self) -> None:
        """Saves land in order, also when a caller is cancelled."""
        await self._settle()
        if not self.damage and (content := self.record.model_dump_json()) != self._saved:
            self._saving = asyncio.ensure_future(asyncio.to_thread(self._write, content, self.record.pause is not None))
            await asyncio.shield(self._saving)

    def paused(self) -> Save:
        """The save of a paused box. Raises SaveError."""
        self._paused = self._paused or Save.open(self._saved_state)
        return self._paused

    def draft(self) -> AbstractAsyncContextManager[Path]:
        """An empty folder, for what `keep_paused` or `replace_disk` may take."""
        return empty_folder(self.path / _DRAFT)

    def keep_paused(self, save: Save) -> None:
        """The record must not say that the box is paused until this has returned."""
        shutil.rmtree(self._saved_state, ignore_errors=True)
        self._paused = replace(save, folder=save.folder.rename(self._saved_state))

    def replace_disk(self, save: Save) -> None:
        """The record must say that there is no disk. The next `save` makes this one durable, with its memory."""
        self.disk.unlink(missing_ok=True)
        self.disk.hardlink_to(save.folder / DISK)
        self.has_unsaved_disk = True
        if save.manifest.memory:
            self.keep_paused(save)

    def is_whole(self) -> bool:
        """Whether the box has the disk, and the memory, that its record speaks of. It blocks."""
        try:
            if self.record.pause:
                Save.open_whole(self._saved_state)
        except SaveError:
            return False
        return not self.record.disk_size or self.disk.exists()

    def mend(self, save: Save) -> None:
        """Put a copy of the same state in place of what is damaged. It blocks, and can be repeated if cut short."""
        save.verify(save.checksums)
        save.seal()
        (link := save.folder / f".{DISK}").hardlink_to(save.folder / DISK)
        link.replace(self.disk)
        if self.record.pause:
            self.keep_paused(save)
        fsync_path(self.path)

    def clear_leftovers(self) -> None:
        """Of a step that an earlier agent did not finish."""
        shutil.rmtree(self.path / _DRAFT, ignore_errors=True)
        with suppress(OSError):
            fsync_path(self.path)  # The record is acted on, and reported, as if it were durable.
        self.tidy()

    @property
    def has_spent_memory(self) -> bool:
        return self._paused is not None and not self.record.pause

    def tidy(self) -> None:
        """Remove memory that the record no longer names. Save that first."""
        if not self.damage and not self.record.pause:
            self._paused = None
            shutil.rmtree(self._saved_state, ignore_errors=True)

    async def remove(self) -> None:
        await self._settle()
        if self.path.exists():
            await asyncio.to_thread(shutil.rmtree, self.path)

    async def _settle(self) -> None:
        while self._saving and not self._saving.done():
            await asyncio.wait([self._saving])

    def _write(self, content: str, is_paused: bool) -> None:
        self.path.mkdir(exist_ok=True)
        if self.has_unsaved_disk and is_paused:
            self.paused().seal()
            fsync_path(self.path)
        described = (self.disk, self.path.parent) if self.has_unsaved_disk else ()
        self._saved = ""  # A write that fails may have landed all the same.
        replace_durably(self.path / _RECORD, content.encode(), after=described)
        self.is_new, self.has_unsaved_disk, self._saved = False, False, content
