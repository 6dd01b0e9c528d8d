"""Making one spare: all of a box's start that does not depend on the box."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from boxwright.aio.waiting import in_thread
from boxwright.crds.box import BoxSpec, ResolvedImage
from boxwright.crds.image import Image
from boxwright.crds.likeness import likeness
from boxwright.crds.shape import Size
from boxwright.linux.files import fsync_path
from boxwright.node.boxes.readiness import wait_until_ready
from boxwright.node.broker import Broker
from boxwright.node.disks import copy_disk
from boxwright.node.host import Host
from boxwright.node.images import ImageStore
from boxwright.node.spares.apps import App, Apps, Started
from boxwright.node.templates import Template, rehearse
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import DISK
from boxwright.protocol.saving import Freeze

_FINISHING_SECONDS = 300


@dataclass(frozen=True)
class Spare:
    """With an app, its workload is frozen. Without, it has yet to be prepared, and has run no code of the image's."""

    vm: Vm
    disk: Path
    template: Template
    started: Started | None

    async def destroy(self) -> None:
        await self.vm.jail.destroy()
        self.disk.unlink(missing_ok=True)


@dataclass(frozen=True)
class Kind:
    """Spares of one kind are alike."""

    image: ResolvedImage
    size: Size
    namespace: str
    is_preset: bool

    @property
    def spec(self) -> BoxSpec:
        return BoxSpec(size=self.size)

    @property
    def likeness(self) -> str:
        return likeness(self.image, self.spec) or ""

    @property
    def saves_app(self) -> bool:
        """No box could use a preset's, since each namespace saves its own."""
        return self.image.start is not None and not self.is_preset

    def serves(self, namespace: str) -> bool:
        return self.is_preset or namespace == self.namespace


class Maker:
    def __init__(self, host: Host, images: ImageStore, broker: Broker, apps: Apps) -> None:
        self._broker = broker
        self._host = host
        self._images = images
        self._apps = apps

    async def fetch(self, kind: Kind, owner: Image) -> Template:
        image = await self._images.ensure(kind.image, partial(self._broker.source, owner))
        return self._host.templates.describe(image, kind.spec.shape, new_disk=True)

    def folders(self, kind: Kind, template: Template) -> set[Path]:
        """What `prepare` leaves on disk."""
        return {template.folder, _app(kind, template).folder} if kind.saves_app else {template.folder}

    async def prepare(self, kind: Kind, template: Template) -> None:
        await self._host.templates.ensure(template)
        if kind.saves_app:
            await self._apps.save_of(_app(kind, template))

    async def make(self, kind: Kind, template: Template, disk: Path) -> Spare:
        started = None
        if not kind.image.start:
            vm = await self._clone(template, disk)
        elif kind.is_preset:  # Any namespace may get it, so it must be no copy of another.
            vm, started = await self._apps.launch(_app(kind, template), disk)
        else:
            vm, started = await self._copy(_app(kind, template), disk)
        async with vm.starting(_FINISHING_SECONDS):
            if started:
                await vm.guest.call(Freeze(flush=False))
            else:
                await _rehearse(vm)
            await in_thread(fsync_path, disk)
        return Spare(vm, disk, template, started)

    async def _clone(self, template: Template, disk: Path) -> Vm:
        assert template.blank_disk
        await self._host.templates.ensure(template)
        await in_thread(copy_disk, template.blank_disk, disk)
        vm = await self._host.templates.clone(template, disk)
        async with vm.starting(_FINISHING_SECONDS):
            await self._apps.shut_in(vm)
        return vm

    async def _copy(self, app: App, disk: Path) -> tuple[Vm, Started]:
        save = await self._apps.save_of(app)
        assert save.manifest.memory
        await in_thread(copy_disk, save.folder / DISK, disk)
        vm = await self._host.restore(save, disk)
        async with vm.starting(_FINISHING_SECONDS):
            await self._apps.shut_in(vm)
            await vm.release(restored=True)
            await wait_until_ready(vm, app.start.readiness, lambda _: None)  # This also pages the app in.
        return vm, Started(save.manifest.memory.run, save.manifest.memory.main)


async def _rehearse(vm: Vm) -> None:
    """A start takes three connections. The first pass has the guest add threads, and the second reaches the newest."""
    for _ in range(2):
        await rehearse(vm, connections=4, rounds=2)
    vm.guest.keep(await vm.connect())  # For following the main process.


def _app(kind: Kind, template: Template) -> App:
    return App(template, kind.image, kind.spec, kind.namespace)
