"""The user's side of the VM: its namespaces, limits and defaults. From there, the agent is out of sight and reach."""

import contextlib
import ctypes
import dataclasses
import fcntl
import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from boxwright.guest import ext4, root, users
from boxwright.guest.command_groups import CommandGroups
from boxwright.guest.containers import allow_containers
from boxwright.guest.link import hand_to_workload
from boxwright.guest.pump import Pump
from boxwright.guest.writing import make_folders
from boxwright.linux import credentials, mounts, namespaces, network
from boxwright.linux.blocking import Sleepers
from boxwright.linux.cgroups import Cgroup
from boxwright.linux.libc import libc
from boxwright.protocol import errors, link
from boxwright.protocol.errors import GuestError
from boxwright.protocol.messages import Prepare, Security

_BUSYBOX = "/usr/bin/busybox"
_ADD_ENTROPY = 0x40085203
_RESEED = 0x5207


class _ThreadState(threading.local):
    inside = False
    confined = False
    user: users.User | None = None


class Workload:
    def __init__(self, pump: Pump, memory_limit: int) -> None:
        self._pump = pump
        self._cgroups = Cgroup("/sys/fs/cgroup")
        self._cgroups.write("cgroup.subtree_control", "+memory +pids")
        self.cgroup = self._cgroups.child("workload")
        self.cgroup.write("memory.max", memory_limit)
        self.command_groups = CommandGroups(self.cgroup)
        self.sleepers = Sleepers()
        self.network_env: dict[str, str] = {}
        self._devices = os.open("/dev", os.O_RDONLY)
        self._random = os.open("/dev/urandom", os.O_RDWR)
        self._host_files = root.stage_host_files()
        os.write(self._host_files["/etc/resolv.conf"], link.RESOLV_CONF.encode())
        self._thread = _ThreadState()
        self._settings: Prepare | None = None
        self._init: int | None = None
        self._pid_namespace = -1
        self.disk = -1
        self.file_root: int | None = None
        self._writable_root: int | None = None

    @property
    def settings(self) -> Prepare:
        if not self._settings:
            raise GuestError(errors.INVALID, "the box has not been prepared")
        return self._settings

    def mount(self) -> None:
        if self._init is None:
            root.mount_disk()
            self.disk = os.open(root.DISK, os.O_RDONLY)
            self._init = namespaces.on_throwaway_thread(_make_namespaces).result()
            self._pid_namespace = namespaces.pid_namespace_of(self._init)
            hand_to_workload(self._init)
            with self._pump.lock:
                self._pump.watch(self._init, _end_vm)
            os.sync()

    def prepare(self, settings: Prepare) -> None:
        if self._settings:
            raise GuestError(errors.INVALID, "the box has been prepared already")
        self.reseed(settings.entropy)
        time.clock_settime(time.CLOCK_REALTIME, settings.time)
        self.cgroup.write("pids.max", settings.pids)
        self.mount()
        self._join()
        self._set_hostname(settings.hostname)
        if settings.security.read_only_root:
            root.mount_scratch()
        make_folders(settings.working_dir, users.look_up(settings.user))
        if settings.security.privileged:
            root.open_up(self._devices)
            if not settings.security.read_only_root:
                allow_containers(self._cgroups)
        if settings.security.read_only_root:
            self._writable_root = root.make_read_only()
        self._settings = settings

    def become(self, settings: Prepare) -> None:
        """Turn a copy of a prepared box into another. The mounts and threads that its security shaped stay."""
        self.cgroup.write("pids.max", settings.pids)
        self.enter()
        self._set_hostname(settings.hostname)
        with self.writable_root():
            make_folders(settings.working_dir, users.look_up(settings.user))
        self._settings = dataclasses.replace(settings, security=self.settings.security)

    def reseed(self, hexadecimal: str) -> None:
        entropy = bytes.fromhex(hexadecimal)
        fcntl.ioctl(self._random, _ADD_ENTROPY, struct.pack("ii", len(entropy) * 8, len(entropy)) + entropy)
        fcntl.ioctl(self._random, _RESEED)

    @contextlib.contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Be prepared for a while, with settings that leave no trace."""
        security = Security(capabilities=list(credentials.CAPABILITIES))
        self.prepare(
            Prepare(
                entropy="00",
                time=time.time(),
                hostname="box",
                env={},
                user="0:0",
                working_dir="/",
                pids=64,
                security=security,
            )
        )
        try:
            yield
        finally:
            self._settings, self._thread.confined = None, False

    def enter(self) -> None:
        """Move the calling thread into the workload for good. What it spawns obeys the box's security settings."""
        if not self._thread.confined:
            security = self.settings.security
            self._join()
            credentials.limit_capabilities(security.capabilities)
            if security.no_new_privileges:
                credentials.forbid_new_privileges()
            self._thread.confined = True

    def user(self, wanted: str | None) -> users.User:
        self.enter()
        return users.look_up(wanted or self.settings.user)

    def spawn_as(self, user: users.User) -> None:
        if self._thread.user != user:
            credentials.spawn_as(user.uid, user.gid, user.groups)
            self._thread.user = user

    def pid_inside(self, pid: int) -> int:
        return namespaces.pid_in(self._pid_namespace, pid)

    def path(self, path: str) -> str:
        """Enter the workload, and count a relative path from the box's working folder."""
        self.enter()
        if self.file_root is not None:
            os.fchdir(self.file_root)
            os.chroot(".")
        if not path:
            raise ValueError("the path is empty")
        return os.path.join(self.settings.working_dir, path)

    @contextlib.contextmanager
    def writable_root(self) -> Iterator[None]:
        """For the calling thread, lift `readOnlyRootFilesystem`."""
        assert self._init is not None
        if self._writable_root is not None:
            os.fchdir(self._writable_root)
            os.chroot(".")
        try:
            yield
        finally:
            namespaces.enter(self._init, namespaces.MOUNT)

    def shut_down(self, grace: float) -> None:
        for pid in self.cgroup.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        if not self.cgroup.wait_until_empty(grace):
            self.cgroup.kill()
            self.cgroup.wait_until_empty(5)
        os.sync()
        ext4.freeze(self.disk)

    def _set_hostname(self, name: str) -> None:
        socket.sethostname(name)
        hosts = f"127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t{name}\n"
        for path, text in (("/etc/hostname", f"{name}\n"), ("/etc/hosts", hosts)):
            os.ftruncate(self._host_files[path], os.pwrite(self._host_files[path], text.encode(), 0))

    def _join(self) -> None:
        assert self._init is not None
        if not self._thread.inside:
            namespaces.unshare(namespaces.FOLDERS)
            namespaces.enter(self._init, namespaces.ALL)
            self._thread.inside = True


def _end_vm() -> None:
    """Once the workload's process 1 is gone, nothing can run in it again. The node is to see that."""
    os.sync()
    os._exit(1)


def _make_namespaces() -> int:
    """Returns a pidfd of the process that holds them."""
    namespaces.unshare(namespaces.FOLDERS | namespaces.ALL)
    mounts.stop_propagation()
    network.bring_up("lo")
    # As under Docker, any user may ping and may listen on any port.
    Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 2147483647")
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")

    # A process 1 that inherits "ignore SIGCHLD" has its orphans reaped by the kernel, so it only has to sleep.
    libc.signal(signal.SIGCHLD, ctypes.c_void_p(signal.SIG_IGN))
    init = os.posix_spawn(_BUSYBOX, ["sleep", "inf"], {}, file_actions=[(os.POSIX_SPAWN_CLOSE, n) for n in range(3)])
    libc.signal(signal.SIGCHLD, ctypes.c_void_p(signal.SIG_DFL))
    Path(f"/proc/{init}/oom_score_adj").write_text("-1000")

    # Only a process inside a PID namespace can mount its /proc.
    (root.STAGE / "proc").mkdir(parents=True)
    command = ["mount", "-t", "proc", "-o", "nosuid,nodev,noexec", "proc", str(root.STAGE / "proc")]
    if os.waitpid(os.posix_spawn(_BUSYBOX, command, {}), 0)[1]:
        raise GuestError("EIO", "could not mount /proc")
    root.switch()
    return os.pidfd_open(init)
