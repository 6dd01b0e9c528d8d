import asyncio
import json
import random
import socket

import pytest

from boxwright.protocol import frames, messages
from boxwright.protocol.client import GuestClient
from boxwright.protocol.codec import Message, decode, encode
from boxwright.protocol.errors import GuestError, ProtocolError

ENDING = messages.Exit(code=None, signal=9, timed_out=True, time=1.5)
PROCESS = messages.ProcessInfo(
    id="a",
    argv=["é", "\udcff"],
    started=1,
    exit=ENDING,
    finished=True,
    restarts=0,
    terminal=False,
    output_size=3,
    revision=1,
)
SAMPLES = [
    messages.Done(),
    messages.Report(process=PROCESS, stdout="\0", stderr="", truncated=False),
    messages.ProcessList(processes=[PROCESS, PROCESS]),
    messages.Read(id="a", start=messages.Start(id="a", argv=["x"], env={"A": "b"}, restart="Always")),
]
ODD_VALUES = [None, True, -1, 2**70, 0.5, float("nan"), 1e999, "", "Sometimes", [], [[]], {}, {"a": 1}]


def payload(message):
    return encode(message)[frames.HEADER_SIZE :]


@pytest.mark.parametrize("message", SAMPLES, ids=lambda message: type(message).__name__)
def test_a_message_survives_the_wire(message):
    assert decode(payload(message)) == message


def test_a_field_from_a_later_version_is_ignored():
    assert decode(b'["Gap",{"size":1,"colour":"red"}]') == messages.Gap(size=1)


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"\xff",
        b"[" * 100_000,
        b'["Nope",{}]',
        b'[["Gap"],{}]',
        b'["Gap",{}]',
        b'["Gap",{"size":true}]',
        b'["Gap",{"size":' + b"9" * 5000 + b"}]",
        b'["Shutdown",{"grace":NaN}]',
        b'["Shutdown",{"grace":' + b"9" * 400 + b"}]",
        b'["Start",{"id":"a","argv":"abc"}]',
    ],
    ids=lambda raw: repr(raw[:30]),
)
def test_malformed_messages_are_refused(raw):
    with pytest.raises(ProtocolError):
        decode(raw)


def spoil(value, chance):
    if isinstance(value, dict) and value and chance.random() < 0.85:
        key = chance.choice(list(value))
        return value | {key: spoil(value[key], chance)}
    if isinstance(value, list) and value and chance.random() < 0.85:
        return [*value[:-1], spoil(value[-1], chance)]
    return chance.choice(ODD_VALUES)


def test_damage_gives_a_whole_message_or_a_refusal():
    chance, outcomes = random.Random(1), set()
    for _ in range(4000):
        raw = bytearray(payload(chance.choice(SAMPLES)))
        if chance.random() < 0.5:
            raw[chance.randrange(len(raw))] = chance.randrange(256)
        else:
            raw = json.dumps(spoil(json.loads(raw), chance)).encode()
        try:
            message = decode(bytes(raw))
        except ProtocolError:
            outcomes.add("refused")
        else:
            assert isinstance(message, Message)
            assert decode(payload(message)) == message
            outcomes.add("accepted")
    assert outcomes == {"accepted", "refused"}


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (b"\x00\xff\xff\xff\xff", ProtocolError),
        (b"\x09\0\0\0\0", ProtocolError),
        (encode(messages.Gap(size=1)), ProtocolError),
        (frames.header(frames.Kind.STDOUT, 1) + b"x", ProtocolError),
        (encode(messages.Done())[:-1], ConnectionError),
        (encode(messages.Failure(code="E", message="x" * 50_000)), GuestError),
    ],
    ids=["huge", "unknown kind", "wrong reply", "data", "cut off", "long failure"],
)
async def test_the_client_bounds_what_a_guest_sends(answer, error):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(answer)
        theirs.shutdown(socket.SHUT_WR)
        client = GuestClient(lambda: asyncio.open_connection(sock=ours))
        with pytest.raises(error) as raised:
            await client.call(messages.Ping())
        client.close()
    assert len(str(raised.value)) <= 1024
