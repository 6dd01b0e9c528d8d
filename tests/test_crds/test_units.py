import random

import pytest

from boxwright.crds.box import BoxSpec, Shape
from boxwright.crds.units import (
    GIB,
    MIB,
    approximate_quantity,
    format_duration,
    format_quantity,
    parse_duration,
    parse_mode,
    parse_quantity,
)


@pytest.mark.parametrize(
    ("parse", "typed", "meaning"),
    [
        (parse_quantity, "512Mi", 512 * MIB),
        (parse_quantity, "0.5Gi", 512 * MIB),
        (parse_quantity, "1G", 10**9),
        (parse_quantity, "0.1Ki", 103),
        (parse_quantity, 1024, 1024),
        (parse_duration, "1h30m", 5400),
        (parse_duration, "1.5m", 90),
        (parse_duration, "1m500ms", 60.5),
        (parse_duration, "7d", 604800),
        (parse_duration, "30", 30),
        (parse_duration, 30, 30),
        (parse_mode, "644", 0o644),
        (parse_mode, "0o755", 0o755),
        (parse_mode, "4755", 0o4755),
        (parse_mode, 0o644, 0o644),
    ],
)
def test_what_people_type_is_understood(parse, typed, meaning):
    assert parse(typed) == meaning


@pytest.mark.parametrize(
    ("parse", "typed"),
    [
        *((parse_quantity, text) for text in ("512m", "1GB", "1 Gi", "-1", "", "1Gi\n", "1,5Gi")),
        *((parse_duration, text) for text in ("5 minutes", "1h30", "-5s", -5, "", "5M")),
        *((parse_mode, text) for text in ("rwx", "0999", "7", -1)),
    ],
)
def test_the_rest_is_refused_with_an_example(parse, typed):
    with pytest.raises(ValueError, match="such as"):
        parse(typed)


def test_formatting_and_parsing_are_inverses():
    chance = random.Random(1)
    for _ in range(2000):
        size = chance.randrange(5000) * chance.choice([1, 1000, 1024]) ** chance.randrange(5)
        assert parse_quantity(format_quantity(size)) == size
        seconds = chance.randrange(10 ** chance.randrange(1, 11)) / 1000
        assert parse_duration(format_duration(seconds)) == seconds


def test_sizes_are_shown_in_round_units():
    assert [approximate_quantity(size) for size in (0, 512 * MIB, 1500 * MIB)] == ["0", "512Mi", "1.5Gi"]


def test_resources_override_the_size_and_are_rounded_up():
    assert BoxSpec().shape == Shape(1, 512 * MIB, 4 * GIB, 1024)
    assert BoxSpec(size="large", resources={"memory": "1G", "pids": 9}).shape == Shape(4, 954 * MIB, 64 * GIB, 9)
