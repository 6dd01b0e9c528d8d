"""What needs no cluster: schemas, wrong arguments, and fitting results to a model."""

import json
import random
import re
from pathlib import Path

import jsonschema
import pytest

from boxwright.sdk import AsyncClient, Client
from boxwright.sdk.errors import InvalidArgumentError
from boxwright.sdk.tools import AsyncToolbox, Picture, Policy, Toolbox, ToolResult
from boxwright.sdk.tools.catalog import GROUPS
from boxwright.sdk.tools.results import PICTURE_BYTES, ToolError
from boxwright.sdk.tools.shortening import TEXT_LIMIT, Excerpt, without_terminal_codes
from boxwright.sdk.tools.tool import Arguments, tool
from boxwright.sdk.tools.toolbox import CALLS_PER_REPLY
from tests.test_tools.pictures import png

TOOLS = [each for group in GROUPS.values() for each in group]


@pytest.fixture
def offline():
    """With neither a key nor a kubeconfig, it can reach nothing."""
    return AsyncToolbox(AsyncClient())


def test_every_tool_has_a_name_and_a_schema_that_the_vendors_take():
    assert len({each.name for each in TOOLS}) == len(TOOLS)
    for each in TOOLS:
        assert re.fullmatch("[a-z_]{1,64}", each.name)
        assert 0 < len(each.description) <= 1024
        jsonschema.Draft202012Validator.check_schema(each.schema)
        assert each.schema["type"] == "object"
        assert "$ref" not in json.dumps(each.schema), each.name


def test_the_manual_names_every_group_and_its_own_tools():
    manual = (Path(__file__).parents[2] / "docs/tools.md").read_text()
    own = [each.name for each in TOOLS if not each.name.startswith(("browser_", "desktop_"))]
    assert [name for name in (*GROUPS, *own) if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("exec", {"box": "a", "cmd": "ls"}, "command: Field required; cmd: Extra inputs are not permitted"),
        ("exec", {"box": "a", "command": ["ls"]}, "It takes box (required), command (required), cwd"),
        ("exec", {"box": "a", "command": "ls", "wait": float("nan")}, "wait: Input should be a finite number"),
        ("exec", {"box": "a", "command": "\ud800"}, "not JSON"),
        ("exec", '{"box": "a", "comm', "not JSON: EOF"),
        ("exec", "[" * 100_000, "not JSON"),
        ("exec", "[]", "not a JSON object"),
        ("create_box", {"size": "huge"}, "'small', 'medium' or 'large'"),
        ("create_box", {"preset": "code", "image": "python"}, "only one of"),
        ("create_box", {"security": {"privileged": True}}, "security: Extra inputs"),
        ("create_box", {"volumes": {"/host": "data"}, "secrets": []}, "volumes: Extra inputs"),
        ("expose_port", {"box": "a", "port": 80, "public": True}, "has not allowed public ports"),
        ("write_file", {"box": "a", "path": "f", "content": "é", "encoding": "base64"}, "not base64"),
        ("bash", {}, "Use one of create_box"),
    ],
    ids=lambda value: str(value)[:30].encode(errors="replace").decode(),
)
async def test_a_wrong_call_is_a_result_that_says_how_to_correct_it(offline, name, arguments, told):
    result = await offline.call(name, arguments)
    assert result.is_error
    assert told in result.text
    assert re.fullmatch(r"Error \(\w+\): .+\nSuggestion: .+\nTook \d+\.\d\d s\.", result.text)


def test_any_arguments_are_taken_or_refused_briefly():
    chance = random.Random(8)
    values = [None, True, -1, 0, 1.5, 10**30, "", "a", "\0", "x" * 50_000, [], [[]], {}, {"a": None}]
    refusals = []
    for each in TOOLS * 30:
        names = [*each.schema["properties"], "y" * 50_000]
        try:
            each.parse({name: chance.choice(values) for name in names if chance.random() < 0.7})
        except ToolError as error:
            refusals.append(len(error.message))
    assert 0 < max(refusals) < 2000


def test_null_means_the_default(offline):
    assert offline.tools["fork_box"].parse('{"box": "a", "count": null}').count == 1
    assert offline.tools["list_boxes"].parse("") == Arguments()


async def test_a_fault_in_a_tool_is_logged_and_the_model_is_told(offline, caplog):
    @tool
    async def broken(context, arguments: Arguments):
        raise KeyError("private")

    offline.tools["broken"] = broken
    result = await offline.call("broken")
    assert (result.is_error, "private" in result.text, "private" in caplog.text) == (True, False, True)


async def test_groups_choose_what_is_offered_and_what_can_be_called():
    tools = AsyncToolbox(AsyncClient(), Policy(groups=["files"]))
    assert [each["name"] for each in tools.definitions("anthropic")] == ["read_file", "write_file", "list_files"]
    assert "there is no tool" in (await tools.call("create_box")).text
    with pytest.raises(InvalidArgumentError, match="no group 'file', only boxes"):
        AsyncToolbox(AsyncClient(), Policy(groups=["file"]))


@pytest.mark.parametrize(
    ("format", "reply"),
    [
        ("openai", {"choices": []}),
        ("openai", {"type": "message", "role": "assistant", "content": []}),
        ("openai-responses", {"role": "assistant"}),
        ("anthropic", {"role": "assistant", "content": None, "tool_calls": []}),
        ("anthropic", [{"type": "tool_use", "id": "1", "name": []}]),
        ("gemini", {}),
    ],
)
async def test_the_wrong_kind_of_reply_does_not_pass_for_the_end(offline, format, reply):
    with pytest.raises(InvalidArgumentError):
        await offline.execute(format, reply)


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        ({"netwrok": {}}, "no field 'netwrok'"),
        ({"labels": {"a": "b"}}, "no field 'labels'"),
        ({"lifecycle": "1h", "ttl": "1h"}, "must be objects"),
        ({"resources": None}, "must be objects"),
    ],
)
def test_a_wrong_spec_is_the_users_error_and_not_the_models(spec, told):
    with pytest.raises(InvalidArgumentError, match=told):
        AsyncToolbox(AsyncClient(), Policy(spec=spec))


async def test_every_call_of_a_huge_reply_is_answered_but_only_the_first_are_run(offline):
    calls = [{"type": "tool_use", "id": str(id), "name": "none"} for id in range(CALLS_PER_REPLY + 2)]
    (message,) = await offline.execute("anthropic", calls)
    assert [each["tool_use_id"] for each in message["content"]] == [each["id"] for each in calls]
    were_run = ["unknown_tool" in each["content"][0]["text"] for each in message["content"]]
    assert were_run == [True] * CALLS_PER_REPLY + [False] * 2


def test_a_toolbox_may_be_closed_inside_its_with():
    with Toolbox(Client()) as tools:
        assert tools.call("none").is_error
        tools.close()


def test_an_excerpt_has_both_ends_and_says_exactly_what_lies_between():
    chance = random.Random(8)
    for size in [0, 1, TEXT_LIMIT // 3, *(chance.randrange(5000, 20_000) for _ in range(40))]:
        whole, start = "".join(chance.choices("aé€😀\n", k=size)).encode(), chance.randrange(100)
        excerpt, place = Excerpt(start), 0
        while place < len(whole):
            excerpt.add(whole[place : (place := place + chance.choice([1, 100, 9000]))])
        if len(whole) <= TEXT_LIMIT:
            assert excerpt.text("read") == whole.decode()
            continue
        head, left_out, offset, tail = re.split(r"\n\[(\d+) bytes .* offset=(\d+)\.\]\n", excerpt.text("read"))
        assert TEXT_LIMIT - 6 <= len((head + tail).encode()) <= TEXT_LIMIT
        assert head.encode() + whole[int(offset) - start :][: int(left_out)] + tail.encode() == whole


def test_colours_are_dropped_and_text_is_not():
    assert without_terminal_codes("\x1b[1;31mred\x1b[0m [0m\r\n\x1b]0;title\a50%\r") == "red [0m\n50%\r"


def test_a_result_holds_nothing_that_a_vendor_would_refuse():
    bad = [Picture(b"<html>"), Picture(png(8001, 1)), Picture(png() + bytes(PICTURE_BYTES))]
    result = ToolResult.of(["\ud800" + "x" * 10**6, *bad, *[Picture(png(), "image/gif")] * 10], 0)
    assert result.pictures == [Picture(png(), "image/png")] * 5
    assert result.text.count("A picture is left out") == 3
    assert len(result.text.encode()) < 5 * TEXT_LIMIT
    assert ToolResult.of(" \n", 0).content == ["(nothing)"]
