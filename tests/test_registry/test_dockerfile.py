import random

import pytest

from boxwright.registry.dockerfile import bases_of
from boxwright.registry.errors import Reason, RegistryError

STAGES = """\
FROM one AS first
FROM two AS second
COPY --chown=1 --from=three /a /a
FROM first AS last
RUN --mount=type=bind,from=four,target=/x --mount=type=cache,target=/y true
COPY --from=0 /a /a
"""


@pytest.mark.parametrize(
    ("dockerfile", "args", "target", "bases"),
    [
        ("\ufefffrom --platform=linux/amd64 \\\r\n# why\r\n  a:1 as x\r\n", {}, None, {"a:1"}),
        ("# escape=`\nFROM `\n a\nRUN echo c:\\\nFROM b\nCOPY --from=0 / /", {}, None, {"a", "b"}),
        ("FROM scratch", {}, None, set()),
        ('ARG V="3" N=py:$V\nFROM ${N}-slim', {}, None, {"py:3-slim"}),
        ("ARG V=3\nARG N=py:$V\nFROM $N", {"V": "4"}, None, {"py:4"}),
        ("ARG R\nFROM ${R:+${R}/}${N:-app}", {"R": "r.test", "N": "undeclared"}, None, {"r.test/app"}),
        ("FROM a\nRUN <<-EOF cat\nFROM b\n\tEOF\nCOPY <<'X' /f\nFROM c\nX\nCOPY --from=d / /", {}, None, {"a", "d"}),
        ('FROM a\nRUN echo "1 <<X" --from=b\nCOPY --from=c / /', {}, None, {"a", "c"}),
        ("FROM python AS python", {}, None, {"python"}),
        (STAGES, {}, None, {"one", "four"}),
        (STAGES, {}, "second", {"two", "three"}),
    ],
)
def test_the_bases_are_those_that_the_target_needs(dockerfile, args, target, bases):
    assert set(bases_of(dockerfile, args, target)) == bases


def test_a_base_keeps_the_way_in_which_it_is_written():
    assert bases_of("ARG B=a\nFROM ${B}\nCOPY --from=a / /", {}) == {"a": ["${B}", "a"]}


@pytest.mark.parametrize(
    ("dockerfile", "target", "complaint"),
    [
        ("./Dockerfile", None, "no FROM"),
        ("FROM a b", None, "write FROM IMAGE"),
        ("ARG B\nFROM $B", None, "has no value"),
        ("FROM a", "b", "no stage named"),
        ("FROM python AS python\nFROM python", None, "both an image and a stage"),
        ("FROM a AS a\nFROM b\nCOPY --from=a / /", None, "both an image and a stage"),
        ("FROM a\n" + "".join(f"COPY --from=i{n} / /\n" for n in range(40)), None, "more than 32"),
        ("ARG A=x\n" + "ARG A=$A$A\n" * 60 + "FROM $A", None, "longer than"),
    ],
)
def test_a_fault_is_named(dockerfile, target, complaint):
    with pytest.raises(RegistryError, match=complaint):
        bases_of(dockerfile, {}, target)


def test_any_text_gives_bases_or_a_complaint():
    chance, reasons = random.Random(8), set()
    words = [
        "\nFROM ",
        "\nARG ",
        "\nCOPY ",
        "--from=",
        " AS ",
        "a",
        "0",
        "=",
        "$a",
        "${a:-",
        "}",
        "\\\n",
        "<<a",
        '"',
        " ",
    ]
    for _ in range(3000):
        try:
            assert all(bases_of("".join(chance.choices(words, k=10)), {"a": "b"}))
        except RegistryError as error:
            reasons.add(error.reason)
    assert reasons == {Reason.INVALID_DOCKERFILE}
