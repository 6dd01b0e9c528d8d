"""Which files of a build's context are left out, by Docker's rules."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

_ANY_DEPTH = "**"
_ESCAPED = re.compile(r"\\(.)|\[\^")


class _Rule(NamedTuple):
    parts: list[str]
    excludes: bool


class DockerIgnore:
    """Paths are relative. Of the rules that match one, or a folder above it, the last wins."""

    def __init__(self, text: str) -> None:
        self._rules = []
        for line in text.removeprefix("\ufeff").splitlines():
            if not line.startswith("#") and (pattern := line.strip().removeprefix("!").strip()):
                parts = [each for part in posixpath.normpath(f"/{pattern}").split("/") if part for each in _globs(part)]
                if parts:
                    self._rules.append(_Rule(parts, excludes=not line.strip().startswith("!")))

    def excludes(self, path: str) -> bool:
        return next((rule.excludes for rule in reversed(self._rules) if _progress(rule, path)[0]), False)

    def may_keep_below(self, folder: str) -> bool:
        """Whether an exception could bring back something in an excluded folder."""
        return any(not rule.excludes and _progress(rule, folder)[1] for rule in self._rules)


def _globs(part: str) -> list[str]:
    """From Go's syntax to fnmatch's. `**.log` is short for `**/*.log`."""
    glob = _ESCAPED.sub(
        lambda found: "[!" if not found[1] else f"[{found[1]}]" if found[1] in "*?[" else found[1], part
    )
    return [_ANY_DEPTH, glob[1:]] if glob.startswith(_ANY_DEPTH) and glob != _ANY_DEPTH else [glob]


def _progress(rule: _Rule, path: str) -> tuple[bool, bool]:
    """Whether the rule matches the path or a folder above it, and whether it could still match something below."""
    places, end = {0}, len(rule.parts)
    for name in path.split("/"):
        following = set()
        for start in places:
            for place in range(start, end):
                if rule.parts[place] != _ANY_DEPTH:
                    following |= {place + 1} if fnmatchcase(name, rule.parts[place]) else set()
                    break
                following |= {place, end} if place == end - 1 else {place}
        if end in (places := following):
            return True, False
    return False, bool(places)
