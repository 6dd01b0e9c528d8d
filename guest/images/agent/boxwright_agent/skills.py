"""Skills: folders with a SKILL.md. Codex reads them where they are kept, and Claude Code through a link."""

import re
import shutil
import tempfile
from pathlib import Path

from boxwright_agent.claude import Claude
from boxwright_agent.errors import RefusedError
from boxwright_agent.store import check_name


def install(source: Path) -> str:
    """Replaces a skill of the same name."""
    kept, link = _places(name := _name_in(source / "SKILL.md"))
    for folder in kept.parent, link.parent:
        folder.mkdir(parents=True, exist_ok=True)
    if link.exists() and not link.is_symlink():
        raise RefusedError("already_exists", f"{link} was put there by someone else", "Remove it first.")
    with tempfile.TemporaryDirectory(dir=kept.parent.parent) as work:
        draft = shutil.copytree(source, Path(work, "new"), symlinks=True, ignore=shutil.ignore_patterns(".git"))
        if kept.exists():
            kept.rename(Path(work, "old"))
        draft.rename(kept)
    link.unlink(missing_ok=True)
    link.symlink_to(kept)
    return name


def installed() -> list[str]:
    return sorted(path.parent.name for path in Path.home().glob(".agents/skills/*/SKILL.md"))


def remove(name: str) -> None:
    if name not in installed():
        raise RefusedError("not_found", f"there is no skill {name[:100]!r}")
    kept, link = _places(name)
    if link.is_symlink():
        link.unlink()
    shutil.rmtree(kept)


def _places(name: str) -> tuple[Path, Path]:
    return Path.home() / ".agents/skills" / name, Claude.home() / "skills" / name


def _name_in(manifest: Path) -> str:
    """The agents pass over a skill without these two fields, and say nothing."""
    if not manifest.is_file():
        raise RefusedError("invalid_argument", "the folder has no SKILL.md")
    front = re.match(r"---\n(.*?\n)---", manifest.read_text("utf-8-sig", "replace"), re.DOTALL)
    fields = dict(re.findall(r"^(name|description):(.*)", front[1], re.MULTILINE)) if front else {}
    if len(fields) < 2:
        raise RefusedError("invalid_argument", "SKILL.md must begin with `name` and `description` between lines of ---")
    return check_name(fields["name"].strip().strip("'\""), "a skill's name")
