"""What a node remembers of a box across its own restarts, in a folder beside the box's disk."""

import asyncio
import shutil
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from boxwright.crds.box import BoxSpec, Exec, ExecStatus, MainStatus
from boxwright.crds.box_status import EgressStatus
from boxwright.linux.files import fsync_path, replace_durably
from boxwright.node.images import ImageConfig
from boxwright.node.network import GuestNetwork
from boxwright.node.vmm.choice import Name

_RECORD = "record.json"
_LONGEST_TTL = 1000 * 365 * 86400  # Dates end with the year 9999.


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Run(BaseModel):
    """One VM's time, from a start to a stop."""

    jail: int
    boot_id: str
    vmm: Name
    vmm_label: str
    started_at: datetime
    spec: BoxSpec  # As at the start, without the files and execs, whose edits apply at once.
    image: ImageConfig
    network: GuestNetwork = GuestNetwork({}, "")  # What the guest has been told.
    files_generation: int | None = None
    replaces_main: bool = False
    main_started: bool = False
    main_finished: bool = False
    main_stderr: str = ""
    ready: bool = False
    not_ready: str = ""  # What the readiness check last found.
    stopping: bool = False  # The guest may have shut down, so there is no way back.
    halted_by: str | None = None  # The exec whose failure keeps later ones from running.


class Halt(BaseModel):
    """Why a box whose spec says Running does not run. It lasts until the spec asks for a restart."""

    reason: Literal["Died", "Expired"]
    message: str
    restart_token: str | None


class Record(BaseModel):
    format: Literal[1] = 1
    disk_size: int = 0  # Until a start has succeeded, the disk holds nothing worth keeping and counts as none.
    run: Run | None = None
    halt: Halt | None = None
    lifetime_start: datetime | None = None  # What the ttl counts from. A restart of the node does not move it.
    reset_token: str | None = None
    egress: EgressStatus | None = None
    main: MainStatus | None = None
    execs: list[ExecStatus] = []  # An entry is saved before its command starts, so that it never starts twice.
    files: dict[str, str] = {}  # For each path written, a digest of its content and mode.

    @property
    def running_exec(self) -> ExecStatus | None:
        return self.execs[-1] if self.execs and self.execs[-1].state == "Running" else None

    def expiry(self, spec: BoxSpec) -> datetime | None:
        if not self.lifetime_start or not spec.lifecycle.ttl:
            return None
        return self.lifetime_start + timedelta(seconds=min(spec.lifecycle.ttl, _LONGEST_TTL))

    def skip_the_rest(self, wanted: list[Exec]) -> None:
        self.execs += [ExecStatus(name=entry.name, state="Skipped") for entry in wanted[len(self.execs) :]]


class BoxFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.disk = path / "disk"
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
            self._saving = asyncio.ensure_future(asyncio.to_thread(self._write, content))
            await asyncio.shield(self._saving)

    async def remove(self) -> None:
        await self._settle()
        if self.path.exists():
            await asyncio.to_thread(shutil.rmtree, self.path)

    async def _settle(self) -> None:
        while self._saving and not self._saving.done():
            await asyncio.wait([self._saving])

    def _write(self, content: str) -> None:
        self.path.mkdir(exist_ok=True)
        if self.has_unsaved_disk:
            fsync_path(self.disk)
            fsync_path(self.path.parent)
        replace_durably(self.path / _RECORD, content.encode())
        self.is_new, self.has_unsaved_disk, self._saved = False, False, content
