"""A VNC viewer that goes to a live view the way that a browser does, and speaks RFB on its WebSocket."""

import struct
from contextlib import asynccontextmanager
from urllib.parse import parse_qs, urlsplit

import aiohttp
from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes

_VNC_AUTH = 2


def password_in(url):
    return parse_qs(urlsplit(url).fragment)["password"][0]


@asynccontextmanager
async def connect(gateway, host, **headers):
    """Every host is reached at the gateway's address, since not every resolver knows those under localhost."""
    async with (
        aiohttp.ClientSession() as session,
        session.ws_connect(f"{gateway}/websockify", headers={"Host": host, **headers}) as socket,
    ):
        yield Viewer(socket)


async def open_page(gateway, url):
    """Returns the page, and the cookie that the link turned into."""
    headers = {"Accept": "text/html"}
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        while True:
            parts = urlsplit(url)
            headers["Host"] = parts.netloc
            async with session.get(gateway + parts.path, headers=headers, allow_redirects=False) as response:
                if cookie := response.headers.get("Set-Cookie"):
                    headers["Cookie"] = cookie.partition(";")[0]
                if not (url := response.headers.get("Location")):
                    return await response.text(), headers.get("Cookie")


class Viewer:
    def __init__(self, socket):
        self._socket = socket
        self._unread = b""
        self.size = None

    async def log_in(self, password):
        """Returns whether the server let it in."""
        assert await self._read(12) == b"RFB 003.008\n"
        await self._socket.send_bytes(b"RFB 003.008\n")
        assert list(await self._read((await self._read(1))[0])) == [_VNC_AUTH]
        await self._socket.send_bytes(bytes([_VNC_AUTH]))
        key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode()[:8])
        await self._socket.send_bytes(Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(await self._read(16)))
        if await self._read(4) != bytes(4):
            return False
        await self._socket.send_bytes(b"\1")
        *size, name_length = struct.unpack(">HH16xI", await self._read(24))
        await self._read(name_length)
        self.size = tuple(size)
        return True

    async def move(self, x, y):
        await self._socket.send_bytes(struct.pack(">BBHH", 5, 0, x, y))

    async def colour(self, x, y):
        """The server has then dealt with all that was sent before."""
        await self._socket.send_bytes(struct.pack(">BB4H", 3, 0, x, y, 1, 1))
        _, rectangles = struct.unpack(">BxH", await self._read(4))
        found = {}
        for _ in range(rectangles):
            left, top, width, height = struct.unpack(">4H4x", await self._read(12))
            found[left, top] = await self._read(4 * width * height)
        return tuple(found[x, y][2::-1])

    async def _read(self, count):
        while len(self._unread) < count:
            self._unread += await self._socket.receive_bytes()
        data, self._unread = self._unread[:count], self._unread[count:]
        return data
