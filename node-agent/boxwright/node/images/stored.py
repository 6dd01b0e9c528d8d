"""What the store keeps of one image, and where in its folder."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from boxwright.crds.node_report import ImageReport

DISK = "image.erofs"
LAYERS = "layers"
LAYOUT = "layout"  # Only of an image that no registry or bucket has.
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
    download_size: int
    config: ImageConfig


@dataclass(frozen=True)
class StoredImage:
    folder: Path
    config: ImageConfig
    report: ImageReport

    @property
    def disk(self) -> Path:
        return self.folder / DISK

    @classmethod
    def load(cls, folder: Path) -> "StoredImage":
        record = Record.model_validate_json((folder / RECORD).read_bytes())
        report = ImageReport(
            repository=record.repository,
            manifest_digest=record.manifest_digest,
            state="Ready",
            bytes_done=record.download_size,
            bytes_total=record.download_size,
            size=(folder / DISK).stat().st_size,
        )
        return cls(folder, record.config, report)

    @property
    def repository(self) -> str:
        return self.report.repository

    @property
    def manifest_digest(self) -> str:
        return self.report.manifest_digest
