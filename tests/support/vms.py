"""Real VMs with no Kubernetes around them, for tests of the guest agent and the VMMs."""

import asyncio
import contextlib
import itertools
from dataclasses import dataclass
from types import SimpleNamespace

from boxwright.crds.box import BoxSpec, ResolvedImage
from boxwright.crds.image_source import ImageSource
from boxwright.local.home import default_cache
from boxwright.node.boxes.identity import identity
from boxwright.node.disks import copy_disk
from boxwright.node.host import Host
from boxwright.node.images import ImageStore
from boxwright.node.kit import ensure_kit
from boxwright.node.saves import Save
from boxwright.node.vmm.choice import choose_vmm
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.frames import Kind
from tests.support.images import write_layout

_numbers = itertools.count()


@dataclass
class Result:
    stdout: bytes
    stderr: bytes
    lost: int
    exit: messages.Exit

    @property
    def text(self):
        assert self.exit.code == 0, self
        return self.stdout.decode().strip()


class Sandbox:
    def __init__(self, vm, disk):
        self.vm = vm
        self.disk = disk
        self.call = vm.guest.call

    async def start(self, command, **options):
        """A string runs in a shell. Returns the process's id."""
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        return (await self.call(messages.Start(id=f"p{next(_numbers)}", argv=argv, **options))).id

    async def run(self, command, **options):
        return await self.collect(await self.start(command, reader="test", **options))

    async def output(self, command, **options):
        return (await self.run(command, **options)).text

    async def collect(self, id, *, offset=0, pause=0):
        streams, lost = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}, 0
        while True:
            async for item in self.vm.guest.stream(messages.Read(id=id, offset=offset, reader="test")):
                if isinstance(item, Chunk):
                    streams[item.kind] += item.data
                elif isinstance(item, messages.Gap):
                    lost += item.size
            offset = item.offset
            if item.process.finished and offset == item.process.output_size:
                return Result(bytes(streams[Kind.STDOUT]), bytes(streams[Kind.STDERR]), lost, item.process.exit)
            await asyncio.sleep(pause)


class Workshop:
    def __init__(self, folder):
        self.folder = folder
        self.host = Host(folder, ensure_kit(default_cache()), choose_vmm("auto"), idle_vmms=0, on_change=lambda: None)
        self._store = ImageStore(folder / "images", 1 << 40, lambda: None)

    async def add_image(self, image):
        layout = write_layout(self.folder / f"layout-{next(_numbers)}", image)
        resolved = ResolvedImage(
            reference="a", repository="test/a", digest=layout.digest, manifest_digest=layout.digest
        )

        async def source():
            return ImageSource(layout=layout.folder)

        return await self._store.ensure(resolved, source)

    @contextlib.asynccontextmanager
    async def sandbox(self, image, *, name="box", disk=None, disks=(), variables=None, template=None, **fields):
        """`fields` are those of a Box's spec. With `disk`, it starts on the disk of an earlier one."""
        spec = BoxSpec.model_validate(fields)
        template = template or self.host.templates.describe(image, spec.shape, new_disk=disk is None, volumes=disks)
        await self.host.templates.ensure(template)
        disk = disk or self.folder / f"disk-{next(_numbers)}"
        vm = await self.host.start(template, disk, lambda: identity(name, spec, image.config, variables or {}))
        try:
            yield Sandbox(vm, disk)
        finally:
            await vm.jail.destroy()

    async def save(self, sandbox, is_from_stem=False, **fields):
        """Its memory and disk, as a fork takes them. `fields` are those that it was started with."""
        folder, spec = self.folder / f"save-{next(_numbers)}", BoxSpec.model_validate(fields)
        folder.mkdir()
        await sandbox.vm.hold(flush=False)
        copy_disk(sandbox.disk, folder / "disk")
        captured = await sandbox.vm.capture(spec.shape.memory, folder)
        await sandbox.vm.release()
        memory = SimpleNamespace(patch=captured.complete(), run=SimpleNamespace(spec=spec, is_from_stem=is_from_stem))
        return Save(folder, SimpleNamespace(memory=memory))

    @contextlib.asynccontextmanager
    async def restored(self, save, image, name="copy"):
        disk = self.folder / f"disk-{next(_numbers)}"
        copy_disk(save.folder / "disk", disk)
        vm = await self.host.restore(save, disk)
        try:
            spec = save.manifest.memory.run.spec
            await vm.release(restored=True, identity=lambda: identity(name, spec, image.config, {}))
            yield Sandbox(vm, disk)
        finally:
            await vm.jail.destroy()

    async def close(self):
        await self._store.settle()
        if self.host.jails.cgroup:
            self.host.jails.cgroup.remove()
