"""The official client, over both transports, and with the protocol both with and without its handshake."""

import asyncio
import base64
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from typer.testing import CliRunner

from boxwright.cli.main import app
from boxwright.sdk.tools.catalog import GROUPS
from tests.support.examples import run_example
from tests.support.waiting import eventually_async
from tests.test_tools.pictures import png

BOXWRIGHT = str(Path(sys.executable).with_name("boxwright"))
every_way = pytest.mark.parametrize(
    ("transport", "mode"), [(t, m) for t in ("stdio", "http") for m in ("auto", "legacy")]
)


@asynccontextmanager
async def connect(workspace, transport="http", *, key=None, **options):
    if transport == "stdio":
        arguments = ["mcp", "--boxes", workspace.box]
        server = StdioServerParameters(command=BOXWRIGHT, args=arguments, env=workspace.environment)
        async with Client(server, **options) as client:
            yield client
        return
    url = f"{workspace.url}/v1/{workspace.namespace}/mcp?boxes={workspace.box}"
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key or workspace.api_key}"}, timeout=None) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


@every_way
async def test_tools_text_pictures_and_errors(workspace, client, folder, transport, mode):
    box = client.boxes.get(workspace.box)
    box.files.write(folder, png(3, 2))
    async with connect(workspace, transport, mode=mode) as mcp:
        listed = {tool.name: tool for tool in (await mcp.list_tools()).tools}
        assert {name: tool.input_schema for name, tool in listed.items()} == {
            tool.name: tool.schema for group in GROUPS.values() for tool in group
        }
        assert [listed[name].annotations.read_only_hint for name in ("read_file", "exec")] == [True, False]

        ran = await mcp.call_tool("exec", {"box": box.name, "command": "echo 😀", "wait": 600})
        assert (ran.is_error, ran.content[0].text[:14]) == (False, "😀\n[Exit code 0")
        (picture,) = (await mcp.call_tool("read_file", {"box": box.name, "path": folder})).content
        assert (picture.mime_type, base64.b64decode(picture.data)) == ("image/png", png(3, 2))
        wrong = await mcp.call_tool("exec", {"box": 1})
        assert (wrong.is_error, "command: Field required" in wrong.content[0].text) == (True, True)

        if (transport, mode) != ("http", "legacy"):  # There, a cancellation is a request that any replica may get.
            call = asyncio.create_task(mcp.call_tool("exec", {"box": box.name, "command": "sleep 987", "wait": 600}))

            def is_running():
                return any("sleep 987" in each.argv for each in box.executions())

            await eventually_async(is_running)
            call.cancel()
            await eventually_async(lambda: not is_running())


async def test_the_gateway_acts_with_the_callers_rights_and_audits_them(cluster, workspace):
    reading = {"apiGroups": ["boxwright.dev"], "resources": ["boxes"], "verbs": ["get", "list"]}
    running = {"apiGroups": ["boxwright.dev"], "resources": ["boxes/exec"], "verbs": ["create"]}
    accounts = [cluster.new_account(workspace.namespace, rules) for rules in ([reading], [reading, running])]
    texts = []
    for account in accounts:
        async with connect(workspace, key=cluster.new_api_key(workspace.namespace, account)) as mcp:
            result = await mcp.call_tool("exec", {"box": workspace.box, "command": f"echo {account}", "wait": 600})
            texts.append(result.content[0].text)
            assert "may not create" in (await mcp.call_tool("create_box")).content[0].text
    assert texts[0].startswith("Error (permission_denied)")
    assert texts[1].startswith(accounts[1])
    (line,) = (each for each in cluster.audit("gateway", workspace.namespace) if each["user"].endswith(tuple(accounts)))
    assert (line["via"], line["action"], line["command"][2]) == ("mcp", "exec", f"echo {accounts[1]}")


def test_the_endpoint_refuses_what_is_not_a_callers_request(workspace):
    url = f"{workspace.url}/v1/{workspace.namespace}/mcp"
    headers = {"Authorization": f"Bearer {workspace.api_key}", "Accept": "application/json, text/event-stream"}
    with httpx2.Client(headers=headers | {"Content-Type": "application/json"}, timeout=None) as http:
        assert http.post(url, json={}, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert http.get(url).status_code == 405
        assert http.post(url, content="{").json()["error"]["code"] == -32700
        assert http.post(url, content=bytes(4 << 20)).status_code == 413
        assert "no group 'x'" in http.post(f"{url}?groups=x", json={}).json()["error"]["message"]


@pytest.mark.parametrize("arguments", [[], ["--http"]])
def test_the_example(cluster, arguments):
    printed = run_example("mcp_client.py", cluster, *arguments)
    assert printed.startswith("Wrote 12 bytes to /tmp/main.py.\n42\n[Exit code 0")
    assert "Suggestion: Call it again" in printed


def test_the_command_refuses_wrong_options(tmp_path):
    (tmp_path / "box.yaml").write_text("kind: Box\nspec: {}")
    for arguments in ["--scope", "a,b"], ["--max-boxes", "-1"], ["--spec", str(tmp_path / "box.yaml")]:
        result = CliRunner().invoke(app, ["mcp", *arguments])
        assert (result.exit_code, "Invalid value" in result.output) == (2, True)


def test_a_signal_ends_the_command_while_its_input_is_open():
    with subprocess.Popen([BOXWRIGHT, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=server.stdin, flush=True)
        assert '"result"' in server.stdout.readline()
        server.terminate()
        assert server.wait(300) == -signal.SIGTERM
