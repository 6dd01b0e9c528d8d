"""Templates: VMs that were booted once and saved, and the clones that are restored from them."""

import asyncio
import contextlib
import hashlib
import json
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxwright.aio.shared import SharedTasks
from boxwright.crds.shape import Shape
from boxwright.linux.files import publish
from boxwright.node.disks import format_disk
from boxwright.node.images import StoredImage
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import CONSOLE, DISK, IMAGE, MEMORY, SYSTEM, Machine, Vmm, VmmError, VolumeDisk
from boxwright.node.vmm.pool import JailPool
from boxwright.protocol.client import GuestClient
from boxwright.protocol.messages import MountDisk, Ping, Rehearse

_ANY_IMAGE_SIZE = 1 << 40

_BOOT_SECONDS = 600
_RESTORE_SECONDS = 120
_SETTLE_SECONDS = 0.1
_BUILDS_AT_ONCE = 4


@dataclass(frozen=True)
class Template:
    """Saved memory is valid only with the disk as it was then.

    So there are two kinds. One with `blank_disk` has that disk mounted already, and serves new boxes. The other was
    saved before the guest looked at its disk, and serves boxes that bring their own.
    """

    folder: Path
    image: StoredImage
    shape: Shape
    blank_disk: Path | None
    volumes: Sequence[VolumeDisk] = ()  # Devices are fixed at a save, so their sizes are part of the folder's name.
    is_stem: bool = False  # Saved before the guest looked at either its disk or its image.

    @property
    def machine(self) -> Machine:
        return machine_for(self.shape, self.image.disk, self.volumes, is_stem=self.is_stem)


def machine_for(shape: Shape, image: Path, volumes: Sequence[VolumeDisk], *, is_stem: bool) -> Machine:
    return Machine(shape.cpus, shape.memory, _ANY_IMAGE_SIZE if is_stem else image.stat().st_size, volumes)


class Templates:
    def __init__(self, vmm: Vmm, pool: JailPool, system_disk: Path, on_built: Callable[[], None]) -> None:
        self._on_built = on_built
        self._vmm = vmm
        self._pool = pool
        self._builds: SharedTasks[Path, None] = SharedTasks()
        self._build_slots = asyncio.Semaphore(_BUILDS_AT_ONCE)
        self.host = _host_fingerprint(vmm, system_disk.name)
        self._system_disk = system_disk

    def describe(
        self, image: StoredImage, shape: Shape, *, new_disk: bool, volumes: Sequence[VolumeDisk] = ()
    ) -> Template:
        name = f"{self.host}-{shape.cpus}-{shape.memory}-{shape.disk}-{'new' if new_disk else 'kept'}"
        if volumes:
            name += "-" + hashlib.sha256(repr([(each.size, each.read_only) for each in volumes]).encode()).hexdigest()
        folder = image.folder / "templates" / name
        return Template(folder, image, shape, folder / DISK if new_disk else None, volumes)

    def shapes(self, image_folder: Path) -> list[tuple[int, int, int]]:
        """The CPUs, memory and disk of each template that can start a new box of that image."""
        names = (folder.name.split("-") for folder in image_folder.glob(f"templates/{self.host}-*-new"))
        return [(int(cpus), int(memory), int(disk)) for _, cpus, memory, disk, _ in names]

    @property
    def is_building(self) -> bool:
        return bool(self._builds)

    async def ensure(self, template: Template) -> None:
        try:
            os.utime(template.folder)  # Eviction goes by this.
        except FileNotFoundError:
            await self._builds.run(template.folder, lambda: self._build(template))

    async def clone(self, template: Template, disk: Path) -> Vm:
        """Start a copy-on-write clone, on a copy of the template's blank disk or, if it has none, any other."""
        vm = Vm(self._vmm, await self._pool.take())
        async with vm.starting(_RESTORE_SECONDS):
            for name in os.listdir(template.folder):
                if name != DISK:
                    vm.jail.link(template.folder / name)
            self._furnish(vm, template, template.image.disk, disk)
            try:
                await self._vmm.restore(vm.jail, template.machine, run=True)
            except VmmError:  # It may be damaged, and the next try is to build it anew.
                with contextlib.suppress(FileNotFoundError):
                    shutil.rmtree(template.folder)
                raise
        return vm

    async def _build(self, template: Template) -> None:
        draft = template.folder.with_name(f".{template.folder.name}")
        async with self._build_slots:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            try:
                await self._boot_and_save(template, draft)
                await asyncio.to_thread(publish, draft, template.folder)
                self._on_built()
            finally:
                await asyncio.to_thread(shutil.rmtree, draft, ignore_errors=True)

    async def _boot_and_save(self, template: Template, draft: Path) -> None:
        await format_disk(draft / DISK, template.shape.disk)
        _hole(draft / MEMORY, template.shape.memory)
        (draft / CONSOLE).touch()
        blanks = [
            replace(like, file=_hole(draft / name, like.size)) for name, like in template.machine.volume_disks.items()
        ]
        template = replace(template, volumes=blanks)
        image = _hole(draft / IMAGE, _ANY_IMAGE_SIZE) if template.is_stem else template.image.disk

        vm = Vm(self._vmm, await self._pool.take())
        try:
            async with vm.starting(_BOOT_SECONDS):
                vm.jail.link(draft / MEMORY, own=True)
                vm.jail.link(draft / CONSOLE, own=True)
                self._furnish(vm, template, image, draft / DISK)
                await self._vmm.boot(vm.jail, template.machine)
                await _wait_for_boot(vm, draft / CONSOLE)
                if template.blank_disk and not template.is_stem:
                    await vm.guest.call(MountDisk())
                    await rehearse(vm)
                vm.guest.close()  # A connection that the saved guest remembers could collide with a clone's first.
                await asyncio.sleep(_SETTLE_SECONDS)
                (draft / MEMORY).chmod(0o644)
                await self._vmm.pause(vm.jail)
                await self._vmm.save(vm.jail, draft)
        except VmmError as error:
            console = (draft / CONSOLE).read_bytes()[-1500:].decode(errors="replace")
            raise VmmError(f"{error}\nThe guest's console ends with:\n{console}" if console else str(error)) from None
        await vm.jail.destroy()

        for path in (draft / CONSOLE, *(each.file for each in template.volumes)):
            path.unlink()
        (draft / IMAGE).unlink(missing_ok=True)
        if not template.blank_disk:
            (draft / DISK).unlink()
        for path in draft.iterdir():
            os.chown(path, 0, 0)
            path.chmod(path.stat().st_mode | 0o444)

    def _furnish(self, vm: Vm, template: Template, image: Path, disk: Path) -> None:
        vm.jail.link(self._system_disk, SYSTEM)
        vm.jail.link(image, IMAGE)
        vm.jail.link(disk, DISK, own=True)
        template.machine.link_volumes(vm.jail)
        vm.jail.limit(cpus=template.shape.cpus, memory=template.shape.memory)


def _hole(path: Path, size: int) -> Path:
    path.touch()
    path.chmod(0o644)
    os.truncate(path, size)
    return path


async def rehearse(vm: Vm, *, connections: int = 2, rounds: int = 5) -> None:
    """On several connections, since each has its own thread, and often enough for Python to specialise its code."""
    clients = [vm.guest, *(GuestClient(vm.connect) for _ in range(connections - 1))]
    for client in clients * rounds:
        await client.call(Rehearse())
    for client in clients[1:]:
        client.close()


async def _wait_for_boot(vm: Vm, console: Path) -> None:
    ping = asyncio.ensure_future(_ping_until_answered(vm))
    try:
        while not (await asyncio.wait([ping], timeout=0.5))[0]:
            if b"Kernel panic" in console.read_bytes():  # Cloud Hypervisor would boot it again and again.
                raise VmmError("the guest's kernel panicked")
        await ping
    finally:
        ping.cancel()


async def _ping_until_answered(vm: Vm) -> None:
    while True:
        with contextlib.suppress(TimeoutError):
            await vm.guest.call(Ping())
            return


def _host_fingerprint(vmm: Vmm, kit: str) -> str:
    """Changes with anything that a saved VM depends on."""
    with open("/proc/cpuinfo") as cpus:
        cpu = sorted({line for line in cpus if line.startswith(("model name", "flags"))})
    return hashlib.sha256(json.dumps([vmm.label, kit, platform.release(), cpu]).encode()).hexdigest()[:12]
