"""What the store keeps of one image, and where in its folder."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

DISK = "image.erofs"
LAYERS = "layers"
RECORD = "image.json"
TEMPLATES = "templates"


class ImageConfig(BaseModel, frozen=True):
    """How the image wants to be run. Whatever it leaves out is empty."""

    env: list[str] = []
    entrypoint: list[str] = []
    cmd: list[str] = []
    user: str = ""
    working_dir: str = ""


class Record(BaseModel, frozen=True):
    repository: str
    manifest_digest: str
    config: ImageConfig


@dataclass(frozen=True)
class StoredImage:
    folder: Path
    repository: str
    manifest_digest: str
    config: ImageConfig
    size: int  # Of the disk, in bytes.

    @property
    def disk(self) -> Path:
        return self.folder / DISK

    @classmethod
    def load(cls, folder: Path) -> "StoredImage":
        record = Record.model_validate_json((folder / RECORD).read_bytes())
        return cls(folder, record.repository, record.manifest_digest, record.config, (folder / DISK).stat().st_size)
