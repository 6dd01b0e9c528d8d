"""A local folder as a build's context."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from boxwright.sdk.dockerignore import DockerIgnore
from boxwright.sdk.errors import InvalidArgumentError
from boxwright.sdk.packing import Entry, pack_entries

_MOMENT = 315_619_200  # Early in 1980, before which a ZIP file or a wheel cannot date anything.


class BuildContext:
    """Its archive has no times or owners, so the same files always have the same id."""

    def __init__(self, folder: Path, dockerfile: Path | None) -> None:
        """As with Docker, `NAME.dockerignore` beside the Dockerfile counts before the folder's own."""
        candidates = [*([Path(f"{dockerfile}.dockerignore")] if dockerfile else []), folder / ".dockerignore"]
        rules = next((path.read_text(encoding="utf-8") for path in candidates if path.is_file()), "")
        self._folder = folder
        self._ignore = DockerIgnore(rules)
        self.id, self.size = "", 0

    def measure(self) -> None:
        digest, self.size = hashlib.sha256(), 0
        for piece in self._pack():
            digest.update(piece)
            self.size += len(piece)
        self.id = digest.hexdigest()

    def read(self) -> Iterator[bytes]:
        """Breaks off rather than pass other files off as those that were measured."""
        digest = hashlib.sha256()
        for piece in self._pack():
            digest.update(piece)
            yield piece
        if digest.hexdigest() != self.id:
            raise InvalidArgumentError(f"{self._folder} changed while it was being uploaded", operation="buildImage")

    def _pack(self) -> Iterator[bytes]:
        return pack_entries(self._walk(""), mtime=_MOMENT)

    def _walk(self, prefix: str) -> Iterator[Entry]:
        for child in sorted(os.listdir(self._folder / prefix)):
            name = prefix + child
            if name == ".dockerignore":  # Or buildah would apply it, though another took its place here.
                continue
            path, is_kept = str(self._folder / name), not self._ignore.excludes(name)
            found = os.lstat(path)
            if is_kept:
                yield path, name, found
            if stat.S_ISDIR(found.st_mode) and (is_kept or self._ignore.may_keep_below(name)):
                yield from self._walk(f"{name}/")
