"""Routes about SSH."""

import asyncio
import contextlib
import socket

from aiohttp import WSMsgType, web

from boxwright.api import routes
from boxwright.api import ssh as api
from boxwright.api.errors import ApiError, ErrorResponse, Reason
from boxwright.gateway.rest.call import Call, handles, to_json
from boxwright.protocol.frames import CHUNK_SIZE


@handles(routes.GET_SSH)
async def status(call: Call) -> api.SshStatus:
    return await call.services.ssh.status(call.caller, call.namespace, call.parts["box"])


@handles(routes.CONFIGURE_SSH)
async def configure(call: Call) -> api.SshStatus:
    config = await call.body(api.SshConfig)
    return await call.services.ssh.configure(call.caller, call.namespace, call.parts["box"], config)


@handles(routes.DISABLE_SSH)
async def disable(call: Call) -> api.SshStatus:
    return await call.services.ssh.switch(call.caller, call.namespace, call.parts["box"], enabled=False)


@handles(routes.ENABLE_SSH)
async def enable(call: Call) -> api.SshStatus:
    return await call.services.ssh.switch(call.caller, call.namespace, call.parts["box"], enabled=True)


@handles(routes.CONNECT_SSH)
async def connect(call: Call) -> web.StreamResponse:
    websocket, ssh = web.WebSocketResponse(compress=False), call.services.ssh
    if not websocket.can_prepare(call.request):
        await ssh.door(
            call.caller, call.namespace, call.parts["box"]
        )  # As on every route, a missing right comes first.
        raise ApiError(Reason.INVALID_ARGUMENT, "this route is a WebSocket")
    try:
        door = await ssh.door(call.caller, call.namespace, call.parts["box"])
    except ApiError as error:  # As in `connectPort`, since few clients show the body of a refused handshake.
        await websocket.prepare(call.request)
        await websocket.send_str(to_json(ErrorResponse(error=error.describe(routes.CONNECT_SSH.operation))).decode())
        await websocket.close()
        return websocket

    await websocket.prepare(call.request)
    ours, theirs = socket.socketpair()  # asyncssh serves only sockets.
    reader, writer = await asyncio.open_connection(sock=ours)
    tasks = asyncio.create_task(ssh.server.serve(theirs, door)), asyncio.create_task(_pass_in(websocket, writer))
    try:
        with contextlib.suppress(OSError):
            while data := await reader.read(CHUNK_SIZE):
                await websocket.send_bytes(data)
        with contextlib.suppress(OSError):
            await websocket.send_bytes(b"")
            await websocket.close()
    finally:
        writer.transport.abort()  # The server then ends by itself, and tidies up in the box.
        tasks[1].cancel()
        if call.request.transport:
            call.request.transport.close()
        await asyncio.wait(tasks)
    return websocket


async def _pass_in(websocket: web.WebSocketResponse, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while (message := await websocket.receive()).type is WSMsgType.BINARY and message.data:
            if writer.is_closing():
                return
            writer.write(message.data)
            await writer.drain()
