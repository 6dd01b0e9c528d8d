"""Use a box through MCP, over stdio or, with --http, at the gateway.

First: eval "$(boxwright env)". For stdio, `boxwright` must be on PATH.
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def use(server):
    async with Client(server) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        box = json.loads(await call("create_box"))["box"]
        try:
            print(await call("write_file", box=box, path="/tmp/main.py", content="print(6 * 7)"))
            print(await call("exec", box=box, command="python /tmp/main.py"))
            print(await call("exec", box=box, cmd="a wrong argument"))
        finally:
            await call("delete_box", box=box)


async def main():
    if "--http" not in sys.argv:
        # A client passes on only a few variables unless it is told otherwise.
        return await use(StdioServerParameters(command="boxwright", args=["mcp"], env=dict(os.environ)))
    headers = {"Authorization": f"Bearer {os.environ['BOXWRIGHT_API_KEY']}"}
    url = f"{os.environ['BOXWRIGHT_URL']}/v1/{os.environ.get('BOXWRIGHT_NAMESPACE', 'default')}/mcp"
    async with httpx2.AsyncClient(headers=headers, timeout=None) as http:
        return await use(streamable_http_client(url, http_client=http))


asyncio.run(main())
