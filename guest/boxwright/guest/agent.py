"""Process 1 of the VM. Being that, it is the last thing the kernel would kill, and its end is the VM's end."""

import gc
import os
import resource
import socket
import sys
import threading
import time
from functools import partial
from pathlib import Path
from typing import NoReturn

from boxwright.guest import held_watches, listeners, logins, ports, trees, watching
from boxwright.guest.activity import Activity
from boxwright.guest.connection import Connection
from boxwright.guest.files import Files
from boxwright.guest.link import find_interface
from boxwright.guest.processes import Processes
from boxwright.guest.pump import Pump
from boxwright.guest.saving import Freezer
from boxwright.guest.server import Handler, Server
from boxwright.guest.trust import trust
from boxwright.guest.usage import Meter
from boxwright.guest.volumes import Volumes
from boxwright.guest.workload import Workload
from boxwright.linux import credentials, mounts, network
from boxwright.protocol import addresses, codec, frames, messages, saving
from boxwright.protocol.messages import Done

_AGENT_RESERVE = 8 << 20
_KERNEL_SETTINGS = {
    "fs/inotify/max_user_watches": 131072,  # The default suits a few thousand folders.
    # Housekeeping that would wake an idle VM, and touch pages that it shares.
    "vm/compaction_proactiveness": 0,
    "vm/stat_interval": 60,
}


class Agent:
    def __init__(self) -> None:
        memory = _available_memory()
        pump = Pump()
        self._workload = Workload(pump, memory - _AGENT_RESERVE)
        self._processes = Processes(self._workload, pump, output_budget=min(memory // 16, 64 << 20))
        self._volumes = Volumes(self._workload)
        self.activity = Activity()
        self._meter = Meter(self._workload, pump, self.activity.note_use)

    def handlers(self) -> dict[type[codec.Message], Handler]:
        processes, files = self._processes, Files(self._workload)
        freezer = Freezer(self._workload, processes, self.activity, self._volumes)
        return {
            messages.Ping: lambda *_: Done(),
            messages.MountDisk: self._mount_disk,
            messages.Rehearse: self._rehearse,
            messages.Prepare: self._prepare,
            messages.SetNetwork: self._set_network,
            messages.Shutdown: self._shut_down,
            saving.Freeze: freezer.freeze,
            saving.Thaw: freezer.thaw,
            saving.GetIdleTime: self._idle_time,
            messages.Start: processes.start,
            messages.Wait: processes.wait,
            messages.Read: processes.read,
            messages.Detach: processes.detach,
            messages.SetBookmark: processes.set_bookmark,
            messages.WriteInput: processes.write_input,
            messages.Resize: processes.resize,
            messages.Signal: processes.signal,
            messages.ListProcesses: processes.list,
            messages.ListRunning: processes.list_running,
            **ports.handlers(self._workload),
            **listeners.handlers(self._workload),
            **logins.handlers(self._workload),
            **held_watches.handlers(self._workload),
            **self._volumes.handlers(),
            messages.GetUsage: self._meter.report,
            messages.Stat: files.stat,
            messages.ReadFile: files.read,
            messages.WriteFile: files.write,
            messages.ListFolder: files.list,
            messages.MakeFolder: files.make_folder,
            messages.Move: files.move,
            messages.ChangeFile: files.change,
            messages.Remove: files.remove,
            messages.Watch: partial(watching.watch, self._workload),
            messages.PackTree: partial(trees.pack, self._workload),
            messages.UnpackTree: partial(trees.unpack, self._workload),
        }

    def _mount_disk(self, _request: messages.MountDisk, _: Connection) -> Done:
        self._workload.mount()
        return Done()

    def _rehearse(self, _: messages.Rehearse, connection: Connection) -> Done:
        with self._workload.rehearsal():
            # The only program that the workload can be sure to have is its process 1.
            start = messages.Start(id="rehearsal", argv=["/proc/1/exe"], timeout=60)
            request = codec.decode(codec.encode(messages.Wait(id=start.id, start=start))[frames.HEADER_SIZE :])
            codec.encode(self.handlers()[type(request)](request, connection))
            self._processes.forget_all()
        return Done()

    def _prepare(self, request: messages.Prepare, _: Connection) -> Done:
        self._workload.prepare(request)
        self._processes.complete_since = time.time()
        self._meter.start()
        return Done()

    def _set_network(self, request: messages.SetNetwork, _: Connection) -> Done:
        workload = self._workload
        workload.enter()
        with workload.writable_root():
            trusting = trust(request.certificates, workload.settings.env) if request.certificates else {}
        workload.network_env = trusting | request.env
        return Done()

    def _idle_time(self, _request: saving.GetIdleTime, _: Connection) -> saving.IdleTime:
        self._meter.check_load()
        return self.activity.idle_time()

    def _shut_down(self, request: messages.Shutdown, _: Connection) -> Done:
        self._processes.stop_restarting()
        self._workload.shut_down(request.grace)
        self._volumes.shut_down()
        return Done()


def main() -> NoReturn:
    mounts.mount("proc", "/proc")
    mounts.mount("sysfs", "/sys")
    mounts.mount("cgroup2", "/sys/fs/cgroup", options="favordynmods")
    mounts.mount("tmpfs", "/run", options="mode=755")
    for name, value in _KERNEL_SETTINGS.items():
        Path("/proc/sys", name).write_text(str(value))
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_NOFILE, (65536, 1048576))
    resource.setrlimit(resource.RLIMIT_NPROC, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    credentials.forbid_tracing()
    threading.stack_size(512 << 10)
    agent = Agent()
    server = Server(_listen(), agent.handlers(), agent.activity)

    # Work done now is done once, in the template, and its memory is shared by every box.
    codec.prepare_all()
    gc.collect()
    gc.freeze()
    # Threads are about to enter the workload's file tree, where an import would find the user's files.
    sys.meta_path.clear()
    server.run()


def _listen() -> socket.socket:
    if interface := find_interface(addresses.GUEST_MAC):
        network.bring_up(interface, address=addresses.GUEST_ADDRESS, mtu=addresses.MTU)
        listener = socket.socket()
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind((addresses.GUEST_ADDRESS, addresses.PORT))
    else:
        listener = socket.socket(socket.AF_VSOCK)
        listener.bind((socket.VMADDR_CID_ANY, addresses.PORT))
    listener.listen(1024)
    return listener


def _available_memory() -> int:
    fields = Path("/proc/meminfo").read_text().split()
    return int(fields[fields.index("MemAvailable:") + 1]) << 10
