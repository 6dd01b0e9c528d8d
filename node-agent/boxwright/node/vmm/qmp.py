"""QEMU's control protocol, as far as a save and a restore need it."""

import asyncio
import json
import socket
from typing import Any

from boxwright.node.vmm.base import VmmError
from boxwright.node.vmm.jail import Jail

_MAX_LINE = 1 << 20


class Qmp:
    def __init__(self, stream: socket.socket, jail: Jail) -> None:
        stream.setblocking(False)
        self._socket = stream
        self._jail = jail
        self._received = b""
        self._migration = ""

    async def execute(self, command: str, descriptor: int | None = None, **arguments: Any) -> None:
        request = json.dumps({"execute": command, "arguments": arguments}).encode()
        socket.send_fds(self._socket, [request], [] if descriptor is None else [descriptor])
        while "return" not in (message := await self._next()):
            if "error" in message:
                raise VmmError(f"QEMU refused {command}: {message['error']['desc']}")

    async def migrate(self, command: str, file: int) -> None:
        """Send or receive the VM's state, without the RAM that is in files."""
        capabilities = [{"capability": name, "state": True} for name in ("x-ignore-shared", "events")]
        await self.execute("migrate-set-capabilities", capabilities=capabilities)
        await self.execute("getfd", file, fdname="state")
        await self.execute(command, uri="fd:state")
        while self._migration not in ("completed", "failed"):
            await self._next()
        if self._migration == "failed":
            raise VmmError(f"QEMU failed in {command}: {self._jail.last_words()}")

    async def _next(self) -> Any:
        while b"\n" not in self._received:
            try:
                data = await asyncio.get_running_loop().sock_recv(self._socket, 65536)
            except ConnectionError:
                data = b""
            if not data or len(self._received) > _MAX_LINE:
                raise VmmError(f"QEMU stopped answering: {self._jail.last_words()}")
            self._received += data
        line, _, self._received = self._received.partition(b"\n")
        message = json.loads(line)
        if message.get("event") == "MIGRATION":
            self._migration = message["data"]["status"]
        return message
