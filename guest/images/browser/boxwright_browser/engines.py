"""The two browsers' processes. One that has ended is started again at its next use."""

import asyncio
import contextlib
import os
import re
import signal
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from boxwright_browser.confinement import can_sandbox
from boxwright_browser.errors import failed
from boxwright_browser.trust import Trust

Socket = aiohttp.ClientWebSocketResponse

WIDTH, HEIGHT = 1280, 720

_LISTENING = re.compile(rb"listening on (ws://\S+)\n")
_LAST_WORDS = 2000
_DYING_SECONDS = 2


@dataclass(frozen=True)
class _Running:
    process: asyncio.subprocess.Process
    address: asyncio.Future[str]
    follower: asyncio.Task[None]

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


class Engine:
    def __init__(self, name: str, command: list[str], path: str, trust: Trust, http: aiohttp.ClientSession) -> None:
        self.name = name
        self.trust = trust
        self._command = command
        self._path = path
        self._http = http
        self._lock = asyncio.Lock()
        self._running: _Running | None = None

    async def connect(self) -> Socket:
        """A new connection to its own protocol."""
        await self.trust.update()
        running = await self._ensure()
        try:
            return await self._open(running)
        except aiohttp.ClientError:  # It may have crashed just now, or be shutting down.
            await asyncio.wait([running.follower], timeout=_DYING_SECONDS)
            running.signal(signal.SIGKILL)
            await asyncio.wait([running.follower])
        try:
            return await self._open(await self._ensure())
        except aiohttp.ClientError as error:
            raise failed(f"{self.name} takes no connection: {error}") from None

    def freeze(self) -> None:
        """Until its next use, it takes no CPU and changes none of the memory that boxes share."""
        if self._running:
            self._running.signal(signal.SIGSTOP)

    async def _open(self, running: _Running) -> Socket:
        running.signal(signal.SIGCONT)
        return await self._http.ws_connect(await asyncio.shield(running.address) + self._path, max_msg_size=0)

    async def _ensure(self) -> _Running:
        async with self._lock:
            if not self._running or self._running.follower.done():
                # It dies with the server, or it would keep its profile from the next one.
                command = "setpriv", "--pdeathsig=KILL", *self._command
                process = await asyncio.create_subprocess_exec(
                    *command, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE, start_new_session=True
                )
                address = asyncio.get_running_loop().create_future()
                self._running = _Running(process, address, asyncio.create_task(self._follow(process, address)))
            return self._running

    async def _follow(self, process: asyncio.subprocess.Process, address: asyncio.Future[str]) -> None:
        assert process.stderr
        output = b""
        while piece := await process.stderr.read(1 << 16):
            output = output[-_LAST_WORDS:] + piece
            if not address.done() and (found := _LISTENING.search(output)):
                address.set_result(found[1].decode())
        ending = f"{self.name} ended with {await process.wait()}: {output[-_LAST_WORDS:].decode(errors='replace')}"
        print(ending, flush=True)
        if not address.done():
            address.set_exception(failed(ending))


def chromium(home: Path, http: aiohttp.ClientSession) -> Engine:
    command = [
        "/usr/lib/chromium/chromium-headless-shell",
        "--remote-debugging-port=0",
        f"--user-data-dir={home / 'chromium'}",
        f"--window-size={WIDTH},{HEIGHT}",
        "--disable-background-networking",
        "--disable-gpu",
        "--disable-quic",  # Secrets travel over TCP only.
        "--disable-site-isolation-trials",  # So a page's frames can be read and clicked as one.
        # A renderer that was started ahead would give every copy of the box the same Math.random.
        "--disable-features=SpareRendererForSitePerProcess,BackForwardCache",
        "--mute-audio",
        *([] if can_sandbox() else ["--no-sandbox"]),
    ]
    return Engine("Chromium", command, "", Trust(home / ".pki/nssdb"), http)


def firefox(home: Path, http: aiohttp.ClientSession) -> Engine:
    command = [
        "env",
        "MOZ_CRASHREPORTER_DISABLE=1",
        "MOZ_DISABLE_AUTO_SAFE_MODE=1",
        "MOZ_REMOTE_SETTINGS_DEVTOOLS=1",  # Or it ignores the preference that turns those downloads off.
        f"MOZ_HEADLESS_WIDTH={WIDTH}",
        f"MOZ_HEADLESS_HEIGHT={HEIGHT}",
        "firefox-esr",
        "--headless",
        "--no-remote",
        "--remote-debugging-port=0",
        f"--profile={home / 'firefox'}",
        "about:blank",
    ]
    return Engine("Firefox", command, "/session", Trust(home / "firefox"), http)
