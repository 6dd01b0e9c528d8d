import random

import pytest

from boxwright.guest.output import CAPACITY, FLOOR, Budget, OutputLog
from boxwright.protocol.frames import Kind

STREAMS = (Kind.STDOUT, Kind.STDERR)


@pytest.mark.parametrize("seed", range(6))
def test_a_reader_that_holds_its_place_gets_every_byte_in_bounded_memory(seed):
    chance, budget = random.Random(seed), Budget(1 << 20 if seed % 2 else 1 << 30)
    log, neighbour = OutputLog(budget), OutputLog(budget)
    written, read = ({kind: bytearray() for kind in STREAMS} for _ in range(2))
    log.holds["r"] = offset = 0
    for step in range(1500):
        if step < 1000 and not log.full and chance.random() < 0.9:
            kind, data = chance.choice(STREAMS), chance.randbytes(chance.choice([1, 100, 5000, 60_000]))
            log.append(kind, data)
            neighbour.append(kind, data)
            written[kind] += data
        else:
            for kind, data in log.read(offset, chance.choice([1, 100_000])):
                read[kind] += data
                offset += len(data)
            log.holds["r"] = offset
        assert log.start <= offset
        assert budget.used == log.cost + neighbour.cost <= min(budget.limit, 2 * CAPACITY) + 4 * FLOOR
    assert read == written


def test_a_flood_of_tiny_writes_is_bounded_too():
    log = OutputLog(Budget(1 << 30))
    log.holds["r"] = 0
    while not log.full:
        log.append(STREAMS[log.end % 2], b"x")
    assert log.end < CAPACITY // 100


def test_finished_processes_give_up_their_output_first():
    budget = Budget(300_000)
    live, finished = OutputLog(budget), OutputLog(budget)
    live.append(Kind.STDOUT, bytes(100_000))
    finished.append(Kind.STDOUT, bytes(150_000) + b"end")
    finished.closed = True
    live.append(Kind.STDOUT, bytes(100_000))
    assert (live.start, finished.start, finished.tail(Kind.STDOUT)[-3:]) == (0, finished.end, "end")


def test_a_tail_starts_at_a_whole_character():
    log = OutputLog(Budget(1 << 30))
    for byte in "😀".encode() * 2000 + b"!":
        log.append(Kind.STDERR, bytes([byte]))
    assert (log.tail(Kind.STDERR), log.tail(Kind.STDOUT), log.truncated) == ("😀" * 1023 + "!", "", True)
