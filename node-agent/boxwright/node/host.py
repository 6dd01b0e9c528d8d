"""This machine's means of running VMs, with nothing of Kubernetes in it."""

import asyncio
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from boxwright.crds.box import BoxSpec
from boxwright.crds.compatibility import Platform
from boxwright.crds.resource import now
from boxwright.linux.files import fsync_path
from boxwright.monitoring.metrics import stage
from boxwright.node.disks import copy_disk
from boxwright.node.images import ImageConfig
from boxwright.node.kit import SYSTEM_DISK
from boxwright.node.run import Run, boot_id
from boxwright.node.saves import Save
from boxwright.node.stems import Stems
from boxwright.node.templates import Template, Templates, machine_for
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import DISK, IMAGE, Vmm, VolumeDisk
from boxwright.node.vmm.choice import Choice, Name
from boxwright.node.vmm.cloud_hypervisor import CloudHypervisor
from boxwright.node.vmm.jail import Jails
from boxwright.node.vmm.pool import JailPool
from boxwright.node.vmm.qemu import Qemu
from boxwright.protocol.messages import Prepare

VMMS: dict[Name, type[Vmm]] = {"cloud-hypervisor": CloudHypervisor, "qemu": Qemu}

_PREPARE_SECONDS = 300  # A kept disk may have a journal to replay, or have to grow.
_RESTORE_SECONDS = 120
_STARTS_PER_CPU = 2  # More would only take turns, and all finish late.
_CPU_MODEL = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")


class Host:
    def __init__(self, state: Path, kit: Path, vmm: Choice, *, idle_vmms: int, on_change: Callable[[], None]) -> None:
        self._monitor = monitor = VMMS[vmm.name](vmm.program, vmm.label)
        self.vmm = vmm
        self.platform = platform_of(vmm.name, vmm.label)
        self.jails = Jails(state, kit)
        self.pool = JailPool(monitor, self.jails, idle_vmms)
        self.templates = Templates(monitor, self.pool, _keep_system_disk(state, kit), on_change)
        self.stems = Stems(state / "stems", self.templates, self.pool)
        self._start_slots = asyncio.Semaphore(_STARTS_PER_CPU * len(os.sched_getaffinity(0)))

    async def start(self, template: Template, disk: Path, identity: Callable[[], Prepare]) -> Vm:
        """Start a clone that is ready for commands. With a template that has a blank disk, `disk` is made anew."""
        async with self._start_slots:
            with self.pool.busy():
                if template.blank_disk:
                    copy_disk(template.blank_disk, disk)
                elif disk.stat().st_size < template.shape.disk:
                    os.truncate(disk, template.shape.disk)
                with stage("clone"):
                    vm = await self.templates.clone(template, disk)
                async with vm.starting(_PREPARE_SECONDS):
                    with stage("prepare"):
                        await vm.guest.call(identity())
        return vm

    async def restore(self, save: Save, disk: Path, volumes: Sequence[VolumeDisk] = ()) -> Vm:
        """A VM with the save's memory, on a disk that is as the save's. It runs nothing until it is released."""
        memory = save.manifest.memory
        assert memory
        shape = memory.run.spec.shape
        machine = machine_for(shape, save.folder / IMAGE, volumes, is_stem=memory.run.is_from_stem)
        async with self._start_slots:
            with self.pool.busy():
                vm = Vm(self._monitor, await self.pool.take())
                async with vm.starting(_RESTORE_SECONDS):
                    for name in save.names - {DISK}:
                        (save.folder / name).chmod((save.folder / name).stat().st_mode | 0o444)
                        vm.jail.link(save.folder / name)
                    vm.jail.link(disk, DISK, own=True)
                    machine.link_volumes(vm.jail)
                    vm.jail.limit(cpus=shape.cpus, memory=shape.memory)
                    await self._monitor.restore(vm.jail, machine, memory.patch, run=False)
        return vm

    def new_run(self, vm: Vm, spec: BoxSpec, image: ImageConfig) -> Run:
        return Run(
            jail=vm.jail.uid,
            boot_id=boot_id(),
            vmm=self.vmm.name,
            vmm_label=self.vmm.label,
            started_at=now(),
            spec=spec.replace(files=[], execs=[]),
            image=image,
        )


@cache
def platform_of(vmm: Name, label: str) -> Platform:
    """Not the CPU's flags, which come and go with the host's kernel. The VMM checks those that matter."""
    if vmm == "qemu":
        return Platform(vmm=label, cpu=f"{platform.machine()} emulated")
    with open("/proc/cpuinfo") as cpus:
        fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in cpus)}
    return Platform(vmm=label, cpu=" ".join([platform.machine(), *filter(None, map(fields.get, _CPU_MODEL))]))


def _keep_system_disk(state: Path, kit: Path) -> Path:
    """A copy on the state's file system, which VMs and saves link to. So an upgrade of the kit strands neither."""
    path = state / "system" / kit.name
    if not path.exists():
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir()
        draft = path.with_name(".draft")
        shutil.copyfile(kit / SYSTEM_DISK, draft)
        draft.chmod(0o644)
        fsync_path(draft)
        draft.rename(path)
    return path
