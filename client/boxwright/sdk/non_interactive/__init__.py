"""Suggests the form of a command that asks no questions. Nothing here runs or changes a command."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from boxwright.sdk.non_interactive.programs import WRAPPERS, Advice, advise, first_operand
from boxwright.sdk.non_interactive.words import Word, simple_commands

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=", re.ASCII)
_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}

_Edit = tuple[int, int, str]  # What stands in for a span of the script.


@dataclass(frozen=True)
class Suggestion:
    command: str
    """A script for a shell. It is the original, but for the options and variables that `notes` name."""
    notes: list[str]
    """What each change does. Most of them agree beforehand to whatever would have been asked."""


def suggest_non_interactive(command: str | Sequence[str]) -> Suggestion | None:
    """None if there is nothing to change, or if the script is more than lists and pipelines of simple commands."""
    script = command if isinstance(command, str) else shlex.join(command)
    edits: list[_Edit] = []
    notes: list[str] = []
    for words in simple_commands(script):
        start, variables = _find_program(words)
        for advice in advise([word.value for word in words[start:]], variables):
            edits += _edits(advice, words, start)
            notes.append(advice.note)
    pieces: list[str] = []
    position = 0
    for begin, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += script[position:begin], text
        position = end
    return Suggestion("".join(pieces) + script[position:], list(dict.fromkeys(notes))) if edits else None


def _find_program(words: list[Word]) -> tuple[int, set[str]]:
    """Its index, after any keywords, variables and wrappers such as sudo, and the names of those variables."""
    values, index, variables = [word.value for word in words], 0, set()
    while index < len(words):
        if assignment := _ASSIGNMENT.match(values[index]):
            variables.add(assignment[1])
        elif (takes_value := WRAPPERS.get(name := values[index].rpartition("/")[2])) is not None:
            index = first_operand(values, index + 1, takes_value) - (name != "timeout")
            if name in ("sudo", "doas"):  # They start from a clean environment.
                variables.clear()
        elif values[index] not in _KEYWORDS:
            break
        index += 1
    return index, variables


def _edits(advice: Advice, words: list[Word], start: int) -> Iterator[_Edit]:
    if advice.variable:
        is_wrapped = any(word.value.rpartition("/")[2] in WRAPPERS for word in words[:start])
        yield words[start].start, words[start].start, f"{'env ' * is_wrapped}{advice.variable} "
    if advice.option:
        end = words[start + advice.after].end
        yield end, end, f" {advice.option}"
    for index, value in advice.replacements.items():
        word = words[start + index]
        yield word.start, word.end, shlex.quote(value)
