"""A web server for a `World`, with a CA of its own: it notes requests, and serves streams, git and a package index."""

import asyncio
import base64
import io
import zipfile
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web

from boxwright.aio.programs import run_program
from boxwright.egress.authority import authority_certificate, serving_context

_SEED = "0123456789abcdef" * 4
ORIGIN_CA = authority_certificate(_SEED)
_GIT_USERS = "git", "x-access-token"
WHEEL = "tiny-1.0-py3-none-any.whl"


class Seen(NamedTuple):
    headers: dict[str, str]
    body: bytes


class Origin:
    def __init__(self, repositories):
        self.seen = []
        self.repositories = repositories
        self.git_password = None
        self.certified_name = None  # Unless set, the certificate fits whatever name is asked for.
        self.app = web.Application(client_max_size=1 << 30)
        self.app.add_routes(
            [
                web.route("*", "/note", self._note),
                web.route("*", "/early", self._early),
                web.get("/mirror", self._mirror),
                web.get("/drip", self._drip),
                web.get("/socket", self._socket),
                web.get("/simple/tiny/", self._index),
                web.get(f"/{WHEEL}", self._wheel),
                web.route("*", "/git{path:/.*}", self._git),
            ]
        )
        self.go_on = asyncio.Event()

    def pick_certificate(self, connection, name, _context):
        connection.context = serving_context(_SEED, self.certified_name or name)

    async def _note(self, request):
        self.seen.append(Seen(dict(request.headers), body := await request.read()))
        return web.Response(body=body or b"noted")

    async def _early(self, _request):
        return web.Response(status=413, text="too much", headers={"Connection": "close"})

    async def _mirror(self, request):
        return web.Response(headers={"X-Mirror": (given := request.headers["Authorization"]), "X-Loud": given.upper()})

    async def _drip(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(b"first\n")
        await self.go_on.wait()
        self.go_on.clear()
        await response.write(b"second\n")
        return response

    async def _socket(self, request):
        self.seen.append(Seen(dict(request.headers), b""))
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str("welcome")
        async for message in socket:
            await socket.send_str(message.data.upper())
        return socket

    async def _index(self, request):
        self.seen.append(Seen(dict(request.headers), b""))
        return web.Response(text=f'<a href="/{WHEEL}">{WHEEL}</a>', content_type="text/html")

    async def _wheel(self, _request):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as wheel:
            wheel.writestr("tiny.py", "ANSWER = 42\n")
            wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
            wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("tiny-1.0.dist-info/RECORD", "")
        return web.Response(body=packed.getvalue())

    async def _git(self, request):
        if request.headers.get("Authorization") not in [basic(user, self.git_password) for user in _GIT_USERS]:
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        env = {
            "GIT_PROJECT_ROOT": str(self.repositories),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "git",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.match_info["path"],
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        output = await run_program("git", "http-backend", stdin=await request.read(), env=env)
        head, _, body = output.partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ", 1) for line in head.decode().splitlines()))


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@contextmanager
def web_origin(world, repositories, more_routes=()):
    """Serves ports 80 and 443 of every outside address."""
    origin, call = Origin(repositories), world.servers.call
    origin.app.add_routes(more_routes)
    tls = serving_context(_SEED, "origin.invalid")
    tls.sni_callback = origin.pick_certificate
    runner = web.AppRunner(origin.app, access_log=None, shutdown_timeout=0.1)
    call(runner.setup())
    try:
        for port, context in ((80, None), (443, tls)):
            call(web.SockSite(runner, world.outside.listen("::", port), ssl_context=context).start())
        yield origin
    finally:
        call(runner.cleanup())
