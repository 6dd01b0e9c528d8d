"""The vendors' own clients, against a scripted model."""

import base64
import json
import re
from pathlib import Path

import httpx
import pytest

from boxwright.sdk import AsyncClient
from boxwright.sdk.tools import AsyncToolbox, Policy
from tests.support.clients import run_node
from tests.support.examples import EXAMPLES, run_example
from tests.test_tools.pictures import png
from tests.test_tools.scripted_model import scripted_model

PICTURE = base64.b64encode(png(2, 2)).decode()


def erring_once(task, results):
    """It makes a box, gets a call wrong, and then makes three in one turn."""
    if not results:
        return [("create_box", {})]
    box = {"box": json.loads(results[0])["box"]}
    if len(results) == 1:
        return [("exec", box | {"cmd": "echo $((6 * 7))"})]
    if len(results) == 2:
        assert "command (required)" in results[1]
        return [
            ("write_file", box | {"path": "/tmp/a.png", "content": PICTURE, "encoding": "base64"}),
            ("read_file", box | {"path": "/tmp/a.png"}),
            ("exec", box | {"command": "echo $((6 * 7))", "wait": 600}),
        ]
    return f"{box['box']} says {results[-1].splitlines()[0]}"


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_the_example(cluster, vendor):
    with scripted_model(erring_once) as (variables, requests):
        box, _, answer = run_example("function_calling.py", cluster, vendor, "any", "Multiply.", **variables).split()
    assert answer == "42"
    assert json.dumps(requests[-1]["messages"][-1]).count(PICTURE) == 1
    assert cluster.get("boxes", box, "default") is None


def test_the_example_in_javascript(cluster, workspace, client):
    environment = {"BOXWRIGHT_NAMESPACE": workspace.namespace}
    with scripted_model(erring_once) as (variables, requests):
        printed = run_node(
            EXAMPLES / "function_calling.mjs",
            workspace.environment | environment | variables,
            "any",
            "Multiply.",
            packages=Path(__file__).with_name("javascript"),
        )
    box, _, answer = printed.split()
    client.boxes.get(box).delete(wait=0)
    assert answer == "42"
    assert PICTURE in requests[-1]["messages"][-1]["content"][1]["image_url"]["url"]
    assert {line["via"] for line in cluster.audit("gateway", workspace.namespace)[:-1] if line["box"] == box} == {
        "tools"
    }


async def test_the_responses_api_on_an_event_loop(workspace, client, folder):
    from openai import AsyncOpenAI

    client.boxes.ref(workspace.box).files.write(folder, png(2, 2))
    calls = [("read_file", {"box": workspace.box, "path": folder}), ("exec", '{"box": ')]
    items = [{"role": "user", "content": "Look."}]
    with scripted_model(lambda _, results: results[1] if results else calls) as (variables, _):
        async with (
            AsyncOpenAI(base_url=variables["OPENAI_BASE_URL"], api_key="none") as openai,
            AsyncClient(url=workspace.url, api_key=workspace.api_key) as ours,
            AsyncToolbox(ours, Policy(boxes=[workspace.box])) as tools,
        ):
            while True:
                reply = await openai.responses.create(input=items, tools=tools.definitions("openai-responses"))
                if not (results := await tools.execute("openai-responses", reply)):
                    break
                items += [*reply.output, *results]
    assert items[-2]["output"] == [{"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"}]
    assert "the arguments are not JSON" in reply.output_text


def test_one_tool_over_rest(workspace):
    url, headers = f"{workspace.url}/v1/{workspace.namespace}", {"Authorization": f"Bearer {workspace.api_key}"}
    with httpx.Client(base_url=url, headers=headers, timeout=None) as http:
        body = {"arguments": {"box": workspace.box}}
        assert http.post("tools/get_box", json=body).json()["is_error"]
        answer = http.post("tools/get_box", json=body, params={"boxes": f"other,{workspace.box}"}).json()
        assert (answer["is_error"], json.loads(answer["content"][0]["text"])["memory_mib"]) == (False, 256)
        fixed = {"spec": '{"size": "small"}'}
        assert (
            "has settled the size"
            in http.post("tools/create_box", json={"arguments": {"size": "large"}}, params=fixed).text
        )
        for query in "", "format=gemini", "format=openai&spec=[", "format=openai&spec=" + "[" * 3000:
            assert http.get(f"tools?{query}").status_code == 400
        assert http.get("tools", params={"format": "openai", "spec": '{"lifecycle": 1, "ttl": 1}'}).status_code == 400
        assert http.post("tools?format=openai", json={"reply": {"choices": []}}).status_code == 400


def test_the_best_of_three_forks_is_kept(cluster):
    fixes = {
        "smallest": "def median(values):\n    return sorted(values)[len(values) // 2]\n",
        "Rewrite": "def median(values):\n    raise NotImplementedError\n",
        "library": "from statistics import median\n",
    }
    forks = set()

    def fixing(task, results):
        forks.add(box := re.search(r"the box (\S+),", task)[1])
        file = {"box": box, "path": "/tmp/stats.py"}
        if not results:
            return [("read_file", file)]
        assert "return values[" in results[0]
        fix = next(source for word, source in fixes.items() if word in task)
        return "Done." if results[1:] else [("write_file", file | {"content": fix})]

    with scripted_model(fixing) as (variables, _):
        printed = run_example("best_of_forks.py", cluster, "any", **variables).splitlines()
    assert [line[:3] for line in printed[:3]] == ["2/3", "0/3", "3/3"]
    assert printed[3:] == ["from statistics import median"]
    assert [cluster.get("boxes", name, "default") for name in forks] == [None] * 3
