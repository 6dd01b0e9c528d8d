"""The audit line: who did what in which box."""

import logging
import re
from collections.abc import Iterable, Sequence

from prometheus_client import Counter

MASK = "***"
LONGEST_TEXT = 2048  # of a command or a path, so that no request can flood the log

_SHORTEST_VALUE = 4  # Hiding each "1" or "on" would hide the command.
_WORD = r"""('[^'\0]*'?|"[^"\0]*"?|[^\s\0'";&|]+)"""
_CREDENTIAL = r"(?i:pass(?:word|wd|phrase)?|secret|token|key|credentials?)"
_FORMS = (  # Searched one by one, since they overlap, as in `X-Token: Bearer value`.
    rf"\b[A-Z_][A-Z0-9_]{{0,63}}={_WORD}",  # NAME=value
    rf"{_CREDENTIAL}[\"']?\]? ?(?:=(?!=)|:) *{_WORD}",  # api_key=value, X-Api-Key: value, env["KEY"] = value
    rf"--[\w-]{{0,32}}{_CREDENTIAL}[ \0]{_WORD}",  # --password value
    rf"(?i:bearer|basic|authorization: *token) {_WORD}",
    r"://[^\s\0/:@]{0,128}:([^\s\0/@]+)@",  # https://user:password@host
    r"https?://([^\s\0/:@]+)@",  # https://token@host
    r"(?:-u|--user)[ \0=][\"']?[^\s\0:]{0,128}:([^\s\0'\"]+)",  # curl -u user:password
)
_ARGUMENT_FORMS = (  # An argument that is no shell's script has no syntax, so its value runs to its end.
    rf"\0(?:[A-Z_][A-Z0-9_]{{0,63}}=|[\w-]{{0,32}}{_CREDENTIAL}(?:=(?!=)|: *))([^\0]+)",
    rf"\0(?:--[\w-]{{0,32}}{_CREDENTIAL}\0|(?:-u|--user)\0[^\s\0:]{{0,128}}:)([^\0]+)",
)
_HIDDEN_AFTER = [re.compile(form) for form in (*_FORMS, *_ARGUMENT_FORMS)]
_BEFORE_A_SCRIPT = re.compile(r"\0-[a-z]{0,8}c[a-z]{0,8}(?:\0--)?(?=\0)")

log = logging.getLogger("boxwright.audit")

_COMMANDS = Counter(
    "boxwright_commands", "Commands that boxes were asked to start, by the way that they came.", ["via"]
)


def audit(action: str, *, namespace: str, box: str, user: str | None, via: str, **details: object) -> None:
    """Call it before acting, so that a crash cannot leave an action unrecorded."""
    fields = {"action": action, "user": user, "via": via, "namespace": namespace, "box": box}
    log.info("audit", extra=fields | details)
    if action == "exec":
        _COMMANDS.labels(via).inc()


def omit_arguments() -> None:
    """From now on, a line names only the program of its command."""

    def shorten(record: logging.LogRecord) -> bool:
        if command := vars(record).get("command"):
            vars(record)["command"] = command[:1]
        return True

    log.addFilter(shorten)


def masked(argv: Sequence[str], values: Iterable[str]) -> list[str]:
    """The start of a command, without these values of its environment or what looks like a credential."""
    text = "\0".join(argv)
    shown = text[:LONGEST_TEXT]
    scripts = {match.end() for match in _BEFORE_A_SCRIPT.finditer(shown)}
    spans = [match.span(1) for form in _HIDDEN_AFTER for match in form.finditer(shown) if match.start() not in scripts]
    for value in set(values):
        end = 0
        # A value that the cut goes through is found too.
        while len(value) >= _SHORTEST_VALUE and (start := text.find(value, end, len(shown) + len(value) - 1)) >= 0:
            spans.append((start, end := start + len(value)))
    pieces: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += shown[position:start], MASK
        position = max(position, end)
    return "".join([*pieces, shown[position:], "…" * (len(text) > len(shown))]).split("\0")
