"""Finds the simple commands of a shell script, and where each of their words stands."""

import re
from typing import NamedTuple

_PART = r"""'[^']*'|"(?:[^"\\`$]|\\.|\$(?![({])|\$\{\w+\})*+"|\\.|\$\{\w+\}|\$(?![({'])|[^ \t\n;&|()<>'"\\`$]"""
_TOKEN = re.compile(
    rf"""(?P<space>[ \t]+|\\\n|\#[^\n]*)
    |(?P<redirection>(?:\d*+(?:>>|>\||[<>]&|<>|<(?![<(])|>(?!\())|&>>?))
    |(?P<separator>;(?!;)|[&|\n)]|\((?![()]))
    |(?P<word>(?:{_PART})++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\\n|\\(.)""", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')


class Word(NamedTuple):
    value: str  # Without its quoting. Variables are not expanded.
    start: int
    end: int


def simple_commands(script: str) -> list[list[Word]]:
    """Redirections are left out. It finds none if the script has a here-document, a substitution or a `case`."""
    commands: list[list[Word]] = [[]]
    position, is_target = 0, False
    while position < len(script):
        if not (token := _TOKEN.match(script, position)):
            return []
        position = token.end()
        if token.lastgroup == "word" and not is_target:
            commands[-1].append(Word(_QUOTING.sub(_unquoted, token[0]), *token.span()))
        elif token.lastgroup == "separator":
            if token[0] == "(" and script.endswith("=", 0, token.start()):  # An array.
                return []
            commands.append([])
        if token.lastgroup != "space":
            is_target = token.lastgroup == "redirection"
    return [words for words in commands if words]


def _unquoted(quoting: re.Match[str]) -> str:
    return quoting[1] or quoting[3] or _ESCAPE_IN_QUOTES.sub(r"\1", quoting[2] or "")
