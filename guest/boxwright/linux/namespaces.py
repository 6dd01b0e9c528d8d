"""Namespaces. Each call changes the calling thread alone."""

import contextlib
import fcntl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from boxwright.linux.libc import checked, libc, syscall

T = TypeVar("T")

FOLDERS = 0x00000200  # The thread's root, working folder and umask, which it must own before it changes MOUNT.
MOUNT = 0x00020000
HOSTNAME = 0x04000000
IPC = 0x08000000
PID = 0x20000000
NETWORK = 0x40000000
ALL = MOUNT | HOSTNAME | IPC | PID | NETWORK

_OWN_TABLE, _CLOSE_ON_EXEC = 0x2, 0x4
_GET_PID_NAMESPACE, _GET_PID_IN = 0xFF05, 0x8004B708  # Since Linux 6.11.


def unshare(kinds: int) -> None:
    checked(libc.unshare(kinds), "unshare")


def withhold_descriptors() -> None:
    """Keep all of them from the programs that this thread starts. It gets its own copies, and closes only those."""
    syscall("close_range", 0, 2**32 - 1, _OWN_TABLE | _CLOSE_ON_EXEC)


def enter(descriptor: int, kinds: int) -> None:
    """Join the namespaces of a pidfd's process, or the one that a namespace file stands for."""
    checked(libc.setns(descriptor, kinds), "setns")


def pid_namespace_of(pidfd: int) -> int:
    return fcntl.ioctl(pidfd, _GET_PID_NAMESPACE)


def pid_in(namespace: int, pid: int) -> int:
    """The number that a process, which has not been reaped, has in a PID namespace below ours."""
    return fcntl.ioctl(namespace, _GET_PID_IN, pid)


@contextlib.contextmanager
def visit_network(pidfd: int) -> Iterator[None]:
    """Sockets made meanwhile belong to that process's network for good."""
    with open("/proc/thread-self/ns/net", "rb", buffering=0) as own:
        enter(pidfd, NETWORK)
        try:
            yield
        finally:
            enter(own.fileno(), NETWORK)


def on_throwaway_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a thread that ends with it, so that its namespaces and credentials touch nothing else."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run).start()
    return future
