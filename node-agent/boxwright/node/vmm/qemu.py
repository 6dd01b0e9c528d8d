"""QEMU in software emulation, for hosts without usable KVM."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path

from boxwright.linux import namespaces, network
from boxwright.node import kit
from boxwright.node.network import TAP
from boxwright.node.vmm.base import CONSOLE, DISK, IMAGE, KERNEL_COMMAND_LINE, MEMORY, Machine, Vmm
from boxwright.node.vmm.confinement import KIT, Command
from boxwright.node.vmm.jail import Jail
from boxwright.node.vmm.qmp import Qmp
from boxwright.protocol import addresses, link

_STATE = "state"
_TAP = "agent0"


class Qemu(Vmm):
    def __init__(self, program: Path, label: str) -> None:
        super().__init__(program, label)
        self._monitors: dict[Jail, Qmp] = {}

    async def warm_up(self, jail: Jail) -> None:
        """Nothing can be done: QEMU takes the machine on its command line."""

    async def boot(self, jail: Jail, machine: Machine) -> None:
        await self._start(jail, machine, booting=True)

    async def save(self, jail: Jail, folder: Path) -> None:
        monitor = self._monitors[jail]
        await monitor.execute("stop")
        with (folder / _STATE).open("wb") as state:
            await monitor.migrate("migrate", state.fileno())
        (folder / MEMORY).chmod(0o666)  # QEMU before 8.2 opens it for writing, even to map it privately.

    async def restore(self, jail: Jail, machine: Machine) -> None:
        with (jail.folder / _STATE).open("rb") as state:
            monitor = await self._start(jail, machine, booting=False)
            await monitor.migrate("migrate-incoming", state.fileno())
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

    async def _start(self, jail: Jail, machine: Machine, *, booting: bool) -> Qmp:
        ours, theirs = socket.socketpair()
        jail.on_destroy.enter_context(ours)
        arguments = [word for option in _options(jail, machine, booting) for word in option]
        descriptors: dict[int, Callable[[], int]] = {3: theirs.detach, 4: _open_link, 5: partial(network.open_tap, TAP)}
        await jail.spawn(Command(self.program, arguments, descriptors=descriptors))
        monitor = self._monitors[jail] = Qmp(ours, jail)
        jail.on_destroy.callback(self._monitors.pop, jail)
        await monitor.execute("qmp_capabilities")
        return monitor


def _open_link() -> int:
    tap = network.open_tap(_TAP)
    network.bring_up(_TAP, address=addresses.HOST_ADDRESS, mac=addresses.HOST_MAC, mtu=addresses.MTU)
    network.add_neighbour(_TAP, address=addresses.GUEST_ADDRESS, mac=addresses.GUEST_MAC)
    return tap


def _options(jail: Jail, machine: Machine, booting: bool) -> list[tuple[str, ...]]:
    mapped = {f"{KIT}/{kit.SYSTEM_DISK}": (jail.kit / kit.SYSTEM_DISK).stat().st_size}
    disks = [f"file={DISK},discard=unmap"]
    if machine.maps_image:
        mapped[IMAGE] = machine.image_size
    else:
        disks.append(f"file={IMAGE},readonly=on")
    shared = "on" if booting else "off"
    options: list[tuple[str, ...]] = [
        ("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
        ("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"),
        ("-accel", "tcg,tb-size=128", "-cpu", "max,la57=off", "-smp", str(machine.cpus)),
        ("-machine", "q35,memory-backend=ram,sata=off,smbus=off,smm=off,vmport=off"),
        ("-m", f"{machine.memory}B,maxmem={machine.memory + sum(mapped.values()) + (1 << 30)}B"),
        ("-object", f"memory-backend-file,id=ram,size={machine.memory},mem-path={MEMORY},share={shared}"),
        ("-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control"),
        ("-netdev", "tap,id=link,fd=4", "-device", f"virtio-net-pci,netdev=link,mac={addresses.GUEST_MAC},romfile="),
        ("-netdev", "tap,id=outside,fd=5", "-device", f"virtio-net-pci,netdev=outside,mac={link.GUEST_MAC},romfile="),
        ("-kernel", f"{KIT}/{kit.KERNEL}", "-initrd", f"{KIT}/{kit.INITRAMFS}", "-append", KERNEL_COMMAND_LINE),
        ("-serial", f"file:{CONSOLE}") if booting else ("-serial", "null", "-incoming", "defer"),
    ]
    for number, disk in enumerate(disks):
        drive = f"{disk},id=disk{number},format=raw,if=none,werror=report"
        options.append(("-drive", drive, "-device", f"virtio-blk-pci,drive=disk{number}"))
    for number, (path, size) in enumerate(mapped.items()):
        backend = f"memory-backend-file,id=pmem{number},size={size},mem-path={path},share=on,readonly=on"
        options.append(("-object", backend, "-device", f"virtio-pmem-pci,memdev=pmem{number}"))
    return options
