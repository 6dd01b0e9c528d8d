"""A folder of saved state. Everything here blocks."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from boxwright.linux.files import fsync_path, replace_durably
from boxwright.node.damage import SaveError
from boxwright.node.disks import copy_disk
from boxwright.node.saves.checksums import checksum
from boxwright.node.saves.manifest import FORMAT, Manifest
from boxwright.node.vmm.base import DISK, IMAGE

MANIFEST = "manifest.json"
CHECKSUMS = "checksums.json"

_CHECKSUMS = TypeAdapter(dict[str, str])


@dataclass
class Save:
    """Its files never change, so copies share them by hard link. Only the disk is copied, as a box will write to it."""

    folder: Path
    manifest: Manifest
    checksums: dict[str, str] = field(default_factory=dict)  # A fork's save lasts a moment, and does without.
    users: int = field(default=0, compare=False)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Only a save that was sealed can be opened again."""
        try:
            checksums = _CHECKSUMS.validate_json((folder / CHECKSUMS).read_bytes())
            if checksum(folder / MANIFEST) != checksums.get(MANIFEST):
                raise SaveError(f"its {MANIFEST} is damaged")
            content = json.loads((folder / MANIFEST).read_bytes())
            if isinstance(content, dict) and content.get("format") != FORMAT:
                raise SaveError(f"it has format {content.get('format')!r:.20}, and this release reads format {FORMAT}")
            manifest = Manifest.model_validate(content)
        except FileNotFoundError as error:
            raise SaveError(f"its {Path(error.filename).name} is missing") from None
        except ValueError as error:
            raise SaveError(f"its description is damaged: {error!s:.300}") from None
        del checksums[MANIFEST]
        return cls(folder, manifest, checksums)

    @classmethod
    def open_whole(cls, folder: Path) -> Self:
        """With every file checked, and not only those of a use."""
        save = cls.open(folder)
        save.verify(save.checksums)
        return save

    @property
    def names(self) -> set[str]:
        """Of its files, apart from the two that describe it."""
        return {name for name in os.listdir(self.folder) if not name.startswith(".")} - {MANIFEST, CHECKSUMS}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps a passing save from being removed, however long a copy takes."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1

    def seal(self) -> None:
        """Add what checksums it lacks, and put it all on disk. The folder's own name is the caller's to sync."""
        for name in self.names:
            fsync_path(self.folder / name)
            self.checksums[name] = self.checksums.get(name) or checksum(self.folder / name)
        replace_durably(self.folder / MANIFEST, self.manifest.model_dump_json().encode())
        checksums = {MANIFEST: checksum(self.folder / MANIFEST), **self.checksums}
        replace_durably(self.folder / CHECKSUMS, json.dumps(checksums, indent=2, sort_keys=True).encode())

    def verify(self, names: Iterable[str]) -> None:
        for name in sorted(self.checksums.keys() & set(names)):
            try:
                if checksum(self.folder / name) != self.checksums[name]:
                    raise SaveError(f"its file {name!r} is damaged")
            except OSError as error:
                raise SaveError(f"its file {name!r} cannot be read: {error.strerror}") from None

    def copy(self, folder: Path, *, memory: bool = True) -> "Save":
        """Into an empty folder. The copy is not sealed, but knows the checksums that it must have."""
        self.verify([DISK])
        names = self.names if memory else {DISK, IMAGE}
        for name in names - {DISK}:  # First, since a Snapshot can be deleted while its disk is copied.
            os.link(self.folder / name, folder / name)
        copy_disk(self.folder / DISK, folder / DISK)
        manifest = self.manifest if memory else self.manifest.model_copy(update={"memory": None})
        return Save(folder, manifest, {name: each for name, each in self.checksums.items() if memory or name in names})

    def own_bytes(self) -> int:
        """The space that it takes, without what it shares with images, templates and other saves."""
        files = ((self.folder / name).stat() for name in self.names)
        return sum(file.st_blocks * 512 for file in files if file.st_nlink == 1)
