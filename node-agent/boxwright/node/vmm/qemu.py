"""QEMU in software emulation, for hosts without usable KVM."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from boxwright.aio.waiting import in_thread
from boxwright.linux import namespaces, network
from boxwright.node import kit
from boxwright.node.architecture import HOST
from boxwright.node.disks import Extent
from boxwright.node.network import TAP
from boxwright.node.vmm import qmp
from boxwright.node.vmm.base import CONSOLE, DISK, IMAGE, KERNEL_COMMAND_LINE, MEMORY, SYSTEM, Machine, Vmm
from boxwright.node.vmm.confinement import KIT, Command
from boxwright.node.vmm.jail import Jail
from boxwright.node.vmm.memory import apply_patch
from boxwright.protocol import addresses, link

_STATE = "state"
_TAP = "agent0"


class Qemu(Vmm):
    async def warm_up(self, jail: Jail) -> None:
        """Nothing can be done: QEMU takes the machine on its command line."""

    async def boot(self, jail: Jail, machine: Machine) -> None:
        await self._start(jail, machine, booting=True)
        await self.resume(jail)  # It runs already, but this fails with the cause if it could not start.

    async def pause(self, jail: Jail) -> None:
        await _execute(jail, "stop")

    async def resume(self, jail: Jail) -> None:
        await _execute(jail, "cont")

    async def save(self, jail: Jail, folder: Path, patch: Sequence[Extent] = ()) -> None:
        (jail.folder / _STATE).unlink(missing_ok=True)
        # Despite its name it needs no Xen. It is the one command that writes a migration stream without the RAM.
        await _execute(jail, "xen-save-devices-state", filename=_STATE, live=False)
        (folder / _STATE).write_bytes(jail.read(_STATE))

    async def restore(self, jail: Jail, machine: Machine, patch: Sequence[Extent] = (), *, run: bool) -> None:
        (jail.folder / MEMORY).chmod(0o666)  # QEMU before 8.2 opens it for writing, even to map it privately.
        with (jail.folder / _STATE).open("rb") as state:
            await self._start(jail, machine, booting=False)
            async with qmp.monitor_of(jail) as monitor:
                if patch:
                    await in_thread(apply_patch, jail, machine.memory, patch)
                await monitor.load(state.fileno())
                if run:
                    await monitor.execute("cont")

    @staticmethod
    async def dial(jail: Jail) -> socket.socket:
        if jail.pidfd is None:
            raise ConnectionRefusedError("QEMU is not running")
        with namespaces.visit_network(jail.pidfd):
            stream = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK, socket.IPPROTO_TCP)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            await asyncio.get_running_loop().sock_connect(stream, (addresses.GUEST_ADDRESS, addresses.PORT))
        except BaseException:
            stream.close()
            raise
        return stream

    async def _start(self, jail: Jail, machine: Machine, *, booting: bool) -> None:
        arguments = [word for option in _options(jail, machine, booting) for word in option]
        descriptors: dict[int, Callable[[], int]] = {
            3: partial(jail.listen, qmp.SOCKET),
            4: _open_link,
            5: partial(network.open_tap, TAP),
        }
        await jail.spawn(Command(self.program, arguments, descriptors=descriptors))


async def _execute(jail: Jail, command: str, **arguments: Any) -> None:
    async with qmp.monitor_of(jail) as monitor:
        await monitor.execute(command, **arguments)


def _open_link() -> int:
    tap = network.open_tap(_TAP)
    network.bring_up(_TAP, address=addresses.HOST_ADDRESS, mac=addresses.HOST_MAC, mtu=addresses.MTU)
    network.add_neighbour(_TAP, address=addresses.GUEST_ADDRESS, mac=addresses.GUEST_MAC)
    return tap


def _options(jail: Jail, machine: Machine, booting: bool) -> list[tuple[str, ...]]:
    mapped = {SYSTEM: (jail.folder / SYSTEM).stat().st_size}
    disks = [f"file={DISK},discard=unmap"]
    if machine.maps_image:
        mapped[IMAGE] = machine.image_size
    else:
        disks.append(f"file={IMAGE},readonly=on")
    shared = "on" if booting else "off"
    options: list[tuple[str, ...]] = [
        ("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        ("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"),
        ("-accel", "tcg,tb-size=128", "-cpu", HOST.qemu_cpu, "-smp", str(machine.cpus)),
        ("-machine", f"{HOST.qemu_machine},memory-backend=ram,suppress-vmdesc=on"),
        ("-global", "migration.send-configuration=off"),  # A stream of devices alone has none, nor a description.
        ("-m", f"{machine.memory}B,maxmem={machine.memory + sum(mapped.values()) + (1 << 30)}B"),
        ("-object", f"memory-backend-file,id=ram,size={machine.memory},mem-path={MEMORY},share={shared},merge=off"),
        ("-chardev", "socket,id=monitor,fd=3,server=on,wait=off", "-mon", "monitor,mode=control"),
        ("-netdev", "tap,id=link,fd=4", "-device", f"virtio-net-pci,netdev=link,mac={addresses.GUEST_MAC},romfile="),
        ("-netdev", "tap,id=outside,fd=5", "-device", f"virtio-net-pci,netdev=outside,mac={link.GUEST_MAC},romfile="),
        ("-kernel", f"{KIT}/{kit.KERNEL}", "-initrd", f"{KIT}/{kit.INITRAMFS}", "-append", KERNEL_COMMAND_LINE),
        ("-serial", f"file:{CONSOLE}") if booting else ("-serial", "null", "-incoming", "defer"),
    ]
    for number, disk in enumerate(disks):
        drive = f"{disk},id=disk{number},format=raw,if=none,werror=report"
        options.append(("-drive", drive, "-device", f"virtio-blk-pci,drive=disk{number}"))
    for name, volume in machine.volume_disks.items():
        access = "readonly=on" if volume.read_only else "discard=unmap"
        drive = f"file={name},{access},id={name},format=raw,if=none,werror=report"
        options.append(("-drive", drive, "-device", f"virtio-blk-pci,drive={name},serial={name}"))
    for number, (path, size) in enumerate(mapped.items()):
        backend = f"memory-backend-file,id=pmem{number},size={size},mem-path={path},share=on,readonly=on"
        options.append(("-object", backend, "-device", f"virtio-pmem-pci,memdev=pmem{number}"))
    return options
