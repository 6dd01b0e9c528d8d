"""What the gateway and the SDK make of an interpreter's output, honest or not."""

import contextlib
import json
import random

import pytest

from boxwright.api import cells, limits
from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.e2b.interpreter import Lines
from boxwright.sdk import errors
from boxwright.sdk.cell_results import Assembler
from boxwright.sdk.results import Output

END = {"type": "end", "execution_count": 1, "timed_out": False, "context_lost": False}


def encoded(*events):
    return b"".join(json.dumps(event, ensure_ascii=False).encode() + b"\n" for event in events)


def cut(whole, chance):
    ends = sorted(chance.sample(range(1, len(whole)), min(len(whole) - 1, chance.randrange(6))))
    return [whole[start:end] for start, end in zip([0, *ends], [*ends, len(whole)], strict=True)]


def for_e2b(*events):
    lines = Lines()
    written = b"".join(part for event in cells.EventParser().feed(encoded(*events)) for part in lines.translate(event))
    return [json.loads(line) for line in written.decode().splitlines()]  # As the Python client splits them.


@pytest.mark.parametrize("seed", range(50))
def test_a_result_arrives_whole_however_it_is_cut(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices("a'\"\\\n\u2028\x85é😀\0", k=chance.randrange(1, 30)))
    formats = {"text/plain": repr(text), "text/html": text, cells.TABLE: {text: [1]}, "a/b": text, "a/b+json": [text]}
    events = [
        {"type": "part", "mime": mime, "text": piece}
        for mime, value in formats.items()
        for piece in cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), chance)
    ] + [{"type": "result", "main": True}, END]

    assembler = Assembler(1 << 20)
    (result,) = [out for data in cut(encoded(*events), chance) for out in assembler.feed(Output("stdout", data, 0))]
    assert result.formats == formats
    assert for_e2b(*events)[0] == {
        "type": "result",
        "text": repr(text)[1:-1],
        "html": text,
        "data": {text: [1]},
        "extra": {"a/b": text, "a/b+json": [text]},
        "is_main_result": True,
    }


def test_a_result_that_is_cut_short_still_ends_its_line():
    lines = for_e2b({"type": "part", "mime": "text/plain", "text": "ab"}, END)
    assert [(line["type"], line.get("text")) for line in lines[:2]] == [
        ("result", "ab"),
        ("number_of_executions", None),
    ]


def test_formats_that_must_be_held_back_are_bounded():
    lines, part = Lines(), cells.Part(type="part", mime="a/b", text="")
    with pytest.raises(ApiError, match="extra formats"):
        [list(lines.translate(part)) for _ in range(100_000)]


@pytest.mark.parametrize(
    "output",
    [
        b"x" * (limits.CELL_EVENT_BYTES + 1),
        b"\n",
        b"[" * 100_000 + b"\n",
        b'{"type":"stdout","text":"\\ud800"}\n',
        b'{"type":"stdout","text":"\xff"}\n',
        b'{"type":"refusal","reason":"unauthenticated","message":"a box does not get to say this"}\n',
        encoded({"type": "stdout", "text": "there is no end"}),
        encoded(END, {"type": "stdout", "text": "after the end"}),
    ],
    ids=range(8),
)
def test_anything_but_events_that_end_is_the_interpreters_failure(output):
    parser = cells.EventParser()
    with pytest.raises(ApiError) as raised:
        parser.feed(output), parser.finish()
    assert raised.value.reason is Reason.INTERPRETER_FAILED


def test_damaged_output_raises_nothing_but_the_sdks_errors():
    chance = random.Random(0)
    honest = encoded({"type": "part", "mime": "application/json", "text": "[1]"}, {"type": "result", "main": True}, END)
    survivors = 0
    for _ in range(2000):
        damaged, assembler = bytearray(honest), Assembler(1000)
        damaged[chance.randrange(len(honest))] = chance.randrange(256)
        with contextlib.suppress(errors.InterpreterError):
            list(assembler.feed(Output("stdout", bytes(damaged), 0)))
            survivors += bool(assembler.result())
    assert 0 < survivors < 500
