"""Which images a Dockerfile takes from. All else in it is for buildah to judge."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from boxwright.registry.errors import Reason, RegistryError

MOST_BASES = 32

_LONGEST_VALUE = 16 << 10  # Each ARG can double the one before.
_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(.*)", re.IGNORECASE)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_HEREDOC = re.compile(r"""\d*<<(-?)(["']?)([^<"'\s]+)\2""")
_PART = re.compile(r"""'([^']*)'|"|\$(\w+)|\$\{(\w+)(?::?([-+])((?:[^{}]|\{\w+\})*))?\}""")


@dataclass
class _Stage:
    name: str
    sources: list[str] = field(default_factory=list)  # As written: after FROM, and then after each `from=`.


def bases_of(dockerfile: str, args: Mapping[str, str], target: str | None = None) -> dict[str, list[str]]:
    """Each image that the target needs, with the ways in which it is written. Raises RegistryError."""
    variables, stages = _read(dockerfile, args)
    names = [stage.name for stage in stages]
    if target and target.lower() not in names:
        raise _invalid(f"it has no stage named {target!r}")
    last = names.index(target.lower()) if target else len(stages) - 1
    wanted: set[int] = {last}
    earlier = {name: number for number, name in reversed(list(enumerate(names))) if name}
    bases: dict[str, list[str]] = {}
    used_stages: set[str] = set()
    for number in range(last, -1, -1):
        for written in stages[number].sources if number in wanted else ():
            if not (source := _expand(written, variables)):
                raise _invalid(f"{written[:100]} names no image, since its ARG has no value")
            if source.isascii() and source.isdigit() and len(source) < 6 and int(source) < number:
                wanted.add(int(source))
            elif earlier.get(source.lower(), number) < number:
                wanted.add(earlier[source.lower()])
                used_stages.add(source)
            elif source != "scratch":
                bases[source] = sorted({*bases.get(source, ()), source, written})
            if sum(map(len, bases.values())) > 2 * MOST_BASES or len(bases) > MOST_BASES:
                raise _invalid(f"it takes from more than {MOST_BASES} images")
    if both := used_stages & bases.keys():  # buildah is given bases by name, and would take the image for the stage.
        raise _invalid(f"{min(both)[:100]} names both an image and a stage; give the stage another name")
    return bases


def _read(dockerfile: str, args: Mapping[str, str]) -> tuple[dict[str, str], list[_Stage]]:
    variables: dict[str, str] = {}
    stages: list[_Stage] = []
    for instruction, *words in _instructions(dockerfile):
        count = next((place for place, word in enumerate(words) if not word.startswith("--")), len(words))
        flags, operands = words[:count], words[count:]
        if instruction == "ARG":
            for name, _, default in (word.partition("=") for word in operands):
                if not (stages and name in variables):
                    variables[name] = args[name] if name in args else _expand(default, variables)
        elif instruction == "FROM":
            if not (len(operands) == 1 or (len(operands) == 3 and operands[1].upper() == "AS")):
                raise _invalid(f"write FROM IMAGE or FROM IMAGE AS NAME, and not FROM {' '.join(words)[:100]}")
            stages.append(_Stage(operands[2].lower() if operands[1:] else "", operands[:1]))
        elif stages and instruction in ("COPY", "RUN"):
            options = (option for flag in flags for option in re.sub("^--(mount=)?", "", flag).split(","))
            stages[-1].sources += [option[5:] for option in options if option.startswith("from=")]
    if not stages:
        raise _invalid("it has no FROM; give the Dockerfile's text, and not its path")
    return variables, stages


def _instructions(dockerfile: str) -> Iterator[list[str]]:
    """The words of each, with the first in upper case. Here-documents are passed over."""
    lines, escape = dockerfile.removeprefix("\ufeff").replace("\r\n", "\n").split("\n"), "\\"
    for line in lines:
        if not (directive := _DIRECTIVE.fullmatch(line.strip())):
            break
        if directive[1].lower() == "escape" and directive[2] == "`":
            escape = "`"
    rest, parts = iter(lines), []
    for line in rest:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        parts.append(line.rstrip().removesuffix(escape))
        if line.rstrip().endswith(escape):
            continue
        words, parts = _WORD.findall("".join(parts)), []
        if words:
            yield [words[0].upper(), *words[1:]]
            for heredoc in filter(None, map(_HEREDOC.fullmatch, words[1:])):
                if words[0].upper() in ("RUN", "COPY", "ADD"):
                    next((each for each in rest if (each.lstrip("\t") if heredoc[1] else each) == heredoc[3]), None)


def _expand(word: str, variables: Mapping[str, str]) -> str:
    size = 0

    def replace(found: re.Match[str]) -> str:
        nonlocal size
        quoted, bare, braced, sign, other = found.groups()
        value = quoted or variables.get(bare or braced or "", "")
        if sign and bool(value) == (sign == "+"):
            value = _expand(other, variables)
        if (size := size + len(value)) > _LONGEST_VALUE:
            raise _invalid(f"an ARG's value is longer than {_LONGEST_VALUE} characters")
        return value

    return _PART.sub(replace, word)


def _invalid(why: str) -> RegistryError:
    return RegistryError(Reason.INVALID_DOCKERFILE, f"the Dockerfile cannot be built: {why}")
