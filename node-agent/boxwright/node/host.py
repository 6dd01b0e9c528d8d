"""This machine's means of running VMs, with nothing of Kubernetes in it."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from boxwright.node.disks import copy_disk
from boxwright.node.templates import Template, Templates
from boxwright.node.vm import Vm
from boxwright.node.vmm.base import Vmm
from boxwright.node.vmm.choice import Choice, Name
from boxwright.node.vmm.cloud_hypervisor import CloudHypervisor
from boxwright.node.vmm.jail import Jails
from boxwright.node.vmm.pool import JailPool
from boxwright.node.vmm.qemu import Qemu
from boxwright.protocol.messages import Prepare

VMMS: dict[Name, type[Vmm]] = {"cloud-hypervisor": CloudHypervisor, "qemu": Qemu}

_PREPARE_SECONDS = 300  # A kept disk may have a journal to replay, or have to grow.
_STARTS_PER_CPU = 8


class Host:
    def __init__(self, state: Path, kit: Path, vmm: Choice, *, idle_vmms: int, on_change: Callable[[], None]) -> None:
        monitor = VMMS[vmm.name](vmm.program, vmm.label)
        self.vmm = vmm
        self.jails = Jails(state, kit)
        self.pool = JailPool(monitor, self.jails, idle_vmms)
        self.templates = Templates(monitor, self.pool, kit, on_change)
        self._start_slots = asyncio.Semaphore(_STARTS_PER_CPU * len(os.sched_getaffinity(0)))

    async def start(self, template: Template, disk: Path, identity: Callable[[], Prepare]) -> Vm:
        """Start a clone that is ready for commands. With a template that has a blank disk, `disk` is made anew."""
        async with self._start_slots:
            with self.pool.busy():
                if template.blank_disk:
                    copy_disk(template.blank_disk, disk)
                elif disk.stat().st_size < template.shape.disk:
                    os.truncate(disk, template.shape.disk)
                vm = await self.templates.clone(template, disk)
                async with vm.starting(_PREPARE_SECONDS):
                    await vm.guest.call(identity())
        return vm
