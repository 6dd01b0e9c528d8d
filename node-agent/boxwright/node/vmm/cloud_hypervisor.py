"""Cloud Hypervisor, through its REST API."""

import asyncio
import json
import os
import socket
import ssl
from pathlib import Path
from typing import Any

import httpx

from boxwright.node import kit
from boxwright.node.network import TAP
from boxwright.node.vmm.base import CONSOLE, DISK, IMAGE, KERNEL_COMMAND_LINE, MEMORY, Machine, Vmm, VmmError
from boxwright.node.vmm.confinement import FILES, KIT, Command
from boxwright.node.vmm.jail import Jail
from boxwright.protocol import addresses, link

_API_SOCKET = "api.sock"
_VSOCK = "vsock.sock"
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Never used, but httpx would load the system's CAs for each VM.


class CloudHypervisor(Vmm):
    def __init__(self, program: Path, label: str) -> None:
        super().__init__(program, label)
        self._apis: dict[Jail, httpx.AsyncHTTPTransport] = {}

    async def warm_up(self, jail: Jail) -> None:
        def listen() -> int:
            os.chdir(jail.folder)  # Of the throwaway thread. A socket's path has little room.
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(_API_SOCKET)
            listener.listen()
            return listener.detach()

        await jail.spawn(Command(self.program, ["--api-socket", "fd=3"], kvm=True, descriptors={3: listen}))
        path = jail.on_destroy.enter_context(jail.reach(_API_SOCKET))
        self._apis[jail] = httpx.AsyncHTTPTransport(
            uds=path, verify=_NO_TLS, limits=httpx.Limits(keepalive_expiry=None)
        )
        jail.on_destroy.push_async_callback(lambda: self._apis.pop(jail).aclose())
        await self._request(jail, "vmm.ping", method="GET")

    async def boot(self, jail: Jail, machine: Machine) -> None:
        disks: list[dict[str, object]] = [{"path": DISK, "image_type": "Raw"}]
        mapped = [f"{KIT}/{kit.SYSTEM_DISK}"]
        if machine.maps_image:
            mapped.append(IMAGE)
        else:
            disks.append({"path": IMAGE, "image_type": "Raw", "readonly": True})
        zone = {"id": "ram", "size": machine.memory, "file": MEMORY, "shared": True}
        config = {
            "cpus": {"boot_vcpus": machine.cpus, "max_vcpus": machine.cpus, "nested": False},
            "memory": {"size": 0, "thp": False, "zones": [zone]},
            "payload": {
                "kernel": f"{KIT}/{kit.KERNEL}",
                "initramfs": f"{KIT}/{kit.INITRAMFS}",
                "cmdline": KERNEL_COMMAND_LINE,
            },
            "disks": disks,
            "pmem": [{"file": path, "discard_writes": True} for path in mapped],
            "net": [{"tap": TAP, "mac": link.GUEST_MAC}],
            "vsock": {"cid": addresses.GUEST_CID, "socket": _VSOCK},
            "serial": {"mode": "File", "file": CONSOLE},
            "console": {"mode": "Off"},
        }
        await self._request(jail, "vm.create", config)
        await self._request(jail, "vm.boot")

    async def save(self, jail: Jail, folder: Path) -> None:
        await self._request(jail, "vm.pause")
        await self._request(jail, "vm.snapshot", {"destination_url": f"file://{FILES}"})
        with jail.reach("state.json") as state, jail.reach("config.json") as saved_config:
            (folder / "state.json").write_bytes(Path(state).read_bytes())
            config = json.loads(Path(saved_config).read_bytes())
        config["memory"]["zones"][0]["shared"] = False
        config["net"][0].pop("host_mac", None)  # Setting it again would need CAP_NET_ADMIN.
        config["serial"] |= {"mode": "Null", "file": None}
        # A guest that resets would be booted afresh in place. With no kernel to boot, the VMM exits.
        config["payload"]["kernel"] = "/no-reboot"
        (folder / "config.json").write_text(json.dumps(config))

    async def restore(self, jail: Jail, machine: Machine) -> None:
        await self._request(jail, "vm.restore", {"source_url": f"file://{FILES}", "resume": True})

    @staticmethod
    async def dial(jail: Jail) -> socket.socket:
        stream = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            with jail.reach(_VSOCK) as path:
                stream.connect(path)
            stream.send(b"CONNECT %d\n" % addresses.PORT)
            # The guest never speaks first, so this line is all that can be waiting.
            if not (await asyncio.get_running_loop().sock_recv(stream, 64)).startswith(b"OK "):
                raise ConnectionRefusedError("the guest agent is not listening")
        except BaseException:
            stream.close()
            raise
        return stream

    async def _request(self, jail: Jail, action: str, body: Any = None, method: str = "PUT") -> None:
        try:
            request = httpx.Request(method, f"http://vmm/api/v1/{action}", json=body)
            response = await self._apis[jail].handle_async_request(request)
            await response.aread()
        except httpx.TransportError as error:
            raise VmmError(f"Cloud Hypervisor did not answer {action}: {jail.last_words() or repr(error)}") from error
        if response.is_error:
            raise VmmError(f"Cloud Hypervisor refused {action}: {response.text[:1000]}")
