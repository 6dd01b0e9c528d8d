"""What only the asynchronous client has to get right."""

import asyncio

import pytest

from boxwright.sdk import AsyncClient
from tests.support.waiting import eventually_async


@pytest.fixture
async def box(workspace):
    async with AsyncClient(url=workspace.url, api_key=workspace.api_key) as client:
        yield await client.boxes.connect(workspace.box)


async def test_many_commands_at_once(box):
    results = await asyncio.gather(*(box.exec(["echo", str(number)]) for number in range(40)))
    assert [int(result.stdout) for result in results] == list(range(40))


async def test_cancelling_a_command_kills_it(box):
    async def running():
        return [each for each in await box.executions() if each.argv == ["sleep", "4242"]]

    async def gone():
        return not await running()

    call = asyncio.create_task(box.exec(["sleep", "4242"]))
    await eventually_async(running)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await eventually_async(gone)


async def test_cancelling_a_download_leaves_no_part(box, folder, tmp_path):
    await box.exec(f"mkdir -p {folder}; truncate -s 1G {folder}/large")
    call = asyncio.create_task(box.files.download(f"{folder}/large", tmp_path, progress=lambda *_: call.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await call
    await eventually_async(lambda: not list(tmp_path.iterdir()))
