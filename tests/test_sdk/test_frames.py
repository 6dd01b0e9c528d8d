import random

from boxwright.api.executions import ExecutionInfo
from boxwright.api.streams import End, Frame, Gap, frame
from boxwright.sdk.frames import Decoder

ENDED = ExecutionInfo(
    execution_id="e",
    argv=["x"],
    status="completed",
    exit_code=0,
    signal=None,
    started_at=0,
    duration_ms=0,
    tty=False,
    is_main_session=False,
    restarts=0,
    output_size=0,
)
END = frame(Frame.END, End(offset=0, done=True, execution=ENDED).model_dump_json().encode())


def test_however_the_bytes_are_cut_the_output_and_its_text_are_the_same():
    seeded = random.Random(1)
    characters = [each.encode() for each in "aé€🙂"] + [b"\xff", b"\x80", b"\xf0\x9f", b"\xe2", b"\xed\xa0"]
    for _ in range(300):
        whole = {kind: b"".join(seeded.choices(characters, k=12)) for kind in (Frame.STDOUT, Frame.STDERR)}
        rest, wire = dict(whole), b""
        while any(rest.values()):
            kind, size = seeded.choice(list(rest)), seeded.randrange(6)
            wire += frame(kind, rest[kind][:size]) + frame(Frame.KEEPALIVE) * seeded.randrange(2)
            rest[kind] = rest[kind][size:]
        decoder, pieces, wire = Decoder(0), [], wire + END
        while wire:
            size = seeded.randint(1, 20)
            pieces += decoder.feed(wire[:size])
            wire = wire[size:]
        for kind, data in whole.items():
            ours = [piece for piece in pieces if piece.stream == kind.name.lower()]
            assert b"".join(piece.data for piece in ours) == data
            assert "".join(piece.text for piece in ours) == data.decode(errors="replace")
        assert (decoder.offset, decoder.end.done) == (sum(map(len, whole.values())), True)


def test_a_character_survives_a_connection_that_breaks_inside_it():
    decoder, data = Decoder(0), "a🙂".encode()
    before = list(decoder.feed(frame(Frame.STDOUT, data)[:-2]))
    decoder.begin_window()
    after = list(decoder.feed(frame(Frame.STDOUT, data[decoder.offset :])))
    assert [piece.text for piece in before + after] == ["a", "🙂"]


def test_no_character_is_made_of_bytes_from_both_sides_of_a_gap():
    gap = frame(Frame.GAP, Gap(size=9).model_dump_json().encode())
    pieces = list(Decoder(0).feed(frame(Frame.STDOUT, b"\xc3") + gap + frame(Frame.STDOUT, b"\xa9")))
    assert "".join(map(str, pieces)) == "\ufffd\n[9 bytes of output were lost]\n\ufffd"
    assert pieces[-1].offset == 11
