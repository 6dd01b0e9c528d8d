import contextlib
import random

import pytest

from boxwright.protocol import messages
from boxwright.protocol.codec import encode
from boxwright.protocol.errors import ProtocolError
from boxwright.protocol.frames import Kind, header
from boxwright.protocol.parser import Chunk, Parser


def conversation(rng):
    """Bytes on the wire, and what they mean: messages, and content as (kind, byte)."""
    wire, meaning = b"", []
    for _ in range(rng.randrange(12)):
        kind = rng.choice(list(Kind))
        if kind is Kind.MESSAGE:
            meaning.append(messages.Gap(size=rng.randrange(10**9)))
            wire += encode(meaning[-1])
        else:
            data = rng.randbytes(rng.randrange(20))
            meaning += [(kind, byte) for byte in data]
            wire += header(kind, len(data)) + data
    return wire, meaning


def parse_in_pieces(rng, wire):
    parser, meaning = Parser(), []
    while wire:
        cut = rng.randint(1, rng.choice([2, 9, len(wire)]))
        parser.feed(wire[:cut])
        wire = wire[cut:]
        for item in parser.parse() if not wire or rng.random() < 0.7 else []:
            meaning += [(item.kind, byte) for byte in item.data] if isinstance(item, Chunk) else [item]
    return meaning, parser.at_rest


@pytest.mark.parametrize("seed", range(3))
def test_how_the_bytes_are_cut_makes_no_difference(seed):
    rng = random.Random(seed)
    for _ in range(300):
        wire, meaning = conversation(rng)
        assert parse_in_pieces(rng, wire) == (meaning, True)


@pytest.mark.parametrize("seed", range(3))
def test_damage_raises_nothing_but_a_protocol_error(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(500):
        wire = bytearray(conversation(rng)[0] + encode(messages.Done()))
        wire[rng.randrange(len(wire))] = rng.randrange(256)
        refused += 1
        with contextlib.suppress(ProtocolError):
            parse_in_pieces(rng, bytes(wire))
            refused -= 1
    assert 0 < refused < 500


def test_a_flood_is_parsed_a_little_at_a_time():
    parser = Parser()
    parser.feed((header(Kind.STDOUT, 1) + b"x") * 20_000)
    counts = [len(batch) for batch in iter(parser.parse, [])]
    assert (sum(counts), parser.at_rest) == (20_000, True)
    assert max(counts) < 1000
