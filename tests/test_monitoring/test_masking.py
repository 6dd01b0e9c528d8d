import logging
import random

import pytest

from boxwright.api.cells import RunCell
from boxwright.api.errors import ApiError
from boxwright.crds.box import Box
from boxwright.gateway.boxes.guests import Guest
from boxwright.gateway.boxes.interpreter import start_cell
from boxwright.monitoring import audit
from boxwright.monitoring.audit import LONGEST_TEXT, masked


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("make -j4 test && ls -l /tmp", "make -j4 test && ls -l /tmp"),
        ("dd if=/dev/zero of=x", "dd if=/dev/zero of=x"),
        ("export DB=hunter2; A='b c' run", "export DB=***; A=*** run"),
        ("curl -H 'Authorization: Bearer abc.def' x", "curl -H 'Authorization: Bearer ***' x"),
        ("curl -H 'X-Api-Key: abc' x?access_token=abc&y=1", "curl -H 'X-Api-Key: ***' x?access_token=***&y=1"),
        ("git clone https://me:hunter2@example.com:8443/x", "git clone https://me:***@example.com:8443/x"),
        ("git clone https://abc@example.com/x ssh://git@h", "git clone https://***@example.com/x ssh://git@h"),
        ("curl -H 'Authorization: token abc' -u me:abc x", "curl -H 'Authorization: token ***' -u me:*** x"),
        ("curl -H 'X-Token: Bearer abc' x", "curl -H 'X-Token: *** ***' x"),
        ("api_key = 'abc'; env['MY_TOKEN'] = 'abc'; key == 1", "api_key = ***; env['MY_TOKEN'] = ***; key == 1"),
        ("curl http://localhost:8080", "curl http://localhost:8080"),
        ("login --password hunter2 --db-password=x me", "login --password *** --db-password=*** me"),
    ],
)
def test_what_looks_like_a_credential_is_masked(line, shown):
    assert masked(["sh", "-c", line], []) == ["sh", "-c", shown]


@pytest.mark.parametrize(
    "before", [["--password", ""], ["DB_PASS="], ["--api-key="], ["-H", "X-Token: "], ["-u", "me:"]], ids="".join
)
@pytest.mark.parametrize("value", ["ab;cd", "ab&cd|ef", "two words", "it's"])
def test_a_credential_that_ends_an_argument_is_masked_whole(before, value):
    *earlier, start = before
    assert masked(["run", *earlier, start + value, "next"], []) == ["run", *earlier, f"{start}***", "next"]


@pytest.mark.parametrize("options", [["-c"], ["-euxc"], ["-ce"], ["-c", "--"]], ids="".join)
def test_a_script_that_begins_with_a_variable_is_still_shown(options):
    assert masked(["bash", *options, "A=b make"], []) == ["bash", *options, "A=*** make"]


def test_arguments_stay_apart():
    assert masked(["a", "--token", "x", "", "1 2"], ["1"]) == ["a", "--token", "***", "", "1 2"]


def test_no_part_of_a_value_survives_wherever_it_stands():
    chance = random.Random(6)
    for _ in range(300):
        values = ["".join(chance.choices("αβγ", k=chance.randint(4, 40))) for _ in range(3)]
        words = [*values, "x", "KEY=", "y" * (LONGEST_TEXT - chance.randint(0, 60))]
        shown = "".join(masked([" ".join(chance.choices(words, k=3)) for _ in range(3)], values))
        assert not set(shown) & set("αβγ")
        assert len(shown) < 2 * LONGEST_TEXT


def test_arguments_can_be_left_out(caplog, monkeypatch):
    monkeypatch.setattr(audit.log, "filters", [])
    audit.omit_arguments()
    with caplog.at_level(logging.INFO):
        audit.audit("exec", namespace="a", box="b", user="c", via="api", command=["mysql", "-phunter2"])
    assert caplog.records[-1].command == ["mysql"]


async def test_a_cell_shows_no_value_of_its_own_nor_part_of_the_boxs(caplog):
    async def no_way_in(_):
        raise ConnectionRefusedError

    box = Box(metadata={"name": "a", "namespace": "b"}, spec={"env": [{"name": "A", "value": "x" * 400}]})
    cell = RunCell(source=f"log_in('own-value', '{'x' * 400}')", env={"B": "own-value"})
    with caplog.at_level(logging.INFO), pytest.raises(ApiError):
        await start_cell(Guest(box, no_way_in), cell)
    assert [each.command[-1] for each in caplog.records if each.name == audit.log.name] == ["log_in('***', '***')"]
