"""What a waiting command asks. That it waits is the guest agent's finding: these patterns only name the question."""

import re
from typing import Literal

from pydantic import Field

from boxwright.api.base import Output

Kind = Literal["yes_no", "phrase", "enter", "password", "text"]

_LOOK_BACK = 4  # Lines. Some programs name the phrase to type a little above their prompt.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_BACK_TO_THE_MARGIN = re.compile(r"\x1b\[[01]?G")
_SECRET = re.compile(r"\b(pass ?(word|phrase|code)|pin|token|secret|api[ _]key)\b[^?]*$", re.I)
_YES_NO = re.compile(r"\b(yes ?(/|\||or) ?no?|no ?/ ?yes)\b|[\[(](\[?y\]? ?[/,|] ?\[?n|n/y|y\)|yn\])", re.I)
_PHRASES = (
    re.compile(r"""\b(?:type|enter)(?: in)?(?: the (?:word|phrase))?:? ["'`\u2018\u201c]([^"'`\u2019\u201d]+)""", re.I),
    re.compile(r"\b(?:type|enter) (yes|y)\b", re.I),
    re.compile(r"""\bonly ["'](\w+)["'] will be accepted""", re.I),
)
_INSTRUCTION = re.compile(r"""\b(?:type|enter|press|hit) (?:yes|y|enter|return|["'][^"']+["']) to\b""", re.I)
_PURPOSE = re.compile(r"\b(to|sure)\b.*\b(continue|confirm|proceed|approve)\b", re.I)
_CAPITALS = re.compile(r"\b(capital letters|upper ?case)\b", re.I)
_ENTER = re.compile(r"\b(press|hit) \W?(enter|return|any key)\b", re.I)
_SURE = re.compile(r"\bare you (\w+ )?sure\b", re.I)
_CONSENT = re.compile(r"^(\S+: )?([a-z ]+ to )?(continue|proceed|overwrite|remove|descend)\b.*\?$", re.I)


class Prompt(Output):
    text: str = Field(description="The last line that it printed since its last answer. It may be empty.")
    kind: Kind
    suggested_answer: str | None = Field(description="What would let it go on, without the line end. It is never sent.")


def recognise(output: str, *, hidden: bool = False) -> Prompt:
    """`hidden` says that the terminal would not show the answer."""
    plain = _ESCAPES.sub("", _BACK_TO_THE_MARGIN.sub("\r", output))
    lines = ["".join(filter(str.isprintable, line.expandtabs())) for line in plain.splitlines()]
    *above, text = [line.strip() for line in lines if line.strip()][-_LOOK_BACK:] or [""]
    kind, answer = ("password", None) if hidden else _classify(text, above)
    return Prompt(text=text, kind=kind, suggested_answer=answer)


def _classify(text: str, above: list[str]) -> tuple[Kind, str | None]:
    if choice := _YES_NO.search(text):
        return "yes_no", "yes" if "yes" in choice[0].lower() else "y"
    if _SECRET.search(_INSTRUCTION.split(text)[0]):  # What follows an instruction is its purpose.
        return "password", None
    if _ENTER.search(text):
        return "enter", ""
    for line in (text, *(line for line in reversed(above) if _PURPOSE.search(line))):
        for pattern in _PHRASES:
            if phrase := pattern.search(line):
                return "phrase", phrase[1].upper() if _CAPITALS.search(line) else phrase[1]
    if _SURE.search(text):
        return "yes_no", "yes"
    return ("yes_no", "y") if _CONSENT.search(text) else ("text", None)
