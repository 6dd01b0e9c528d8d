"""Choosing what to remove when images and templates outgrow their budget."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from boxwright.node.images.folders import allocated_bytes
from boxwright.node.images.stored import TEMPLATES


@dataclass(frozen=True)
class Candidate:
    folder: Path
    size: int  # An image's excludes its templates.
    used_at: int  # An image counts as used whenever one of its templates is.


def survey(images: Iterable[Path]) -> list[Candidate]:
    """Every image and template, least recently used first. An image comes after all its templates."""
    candidates = []
    for image in images:
        templates = []
        for folder in image.glob(f"{TEMPLATES}/*/"):
            with contextlib.suppress(FileNotFoundError):
                templates.append(Candidate(folder, allocated_bytes(folder), folder.stat().st_mtime_ns))
        size = allocated_bytes(image) - sum(template.size for template in templates)
        used_at = max([image.stat().st_mtime_ns, *(template.used_at for template in templates)])
        candidates += [*templates, Candidate(image, size, used_at)]
    return sorted(candidates, key=lambda candidate: candidate.used_at)


def may_remove(candidate: Candidate, in_use: set[Path]) -> bool:
    """The survey took a while, so this looks at the present."""
    folder = candidate.folder
    return (
        not folder.name.startswith(".")  # A template that is being built.
        and not any(used.is_relative_to(folder) for used in in_use)
        and not any(folder.glob(f"{TEMPLATES}/*/"))
        and folder.exists()
        and folder.stat().st_mtime_ns <= candidate.used_at
    )
