"""From a `Start` request to a running program with its pipes or terminal."""

import fcntl
import os
import struct
import termios
from typing import NamedTuple

from boxwright.guest.spawn import find_program, spawn
from boxwright.guest.users import User
from boxwright.guest.workload import Workload
from boxwright.linux.cgroups import Cgroup
from boxwright.protocol import errors
from boxwright.protocol.errors import GuestError
from boxwright.protocol.frames import Kind
from boxwright.protocol.messages import Start, Terminal

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_UNLOCK_TERMINAL = 0x40045431
_TERMINAL_NUMBER = 0x80045430


class Launched(NamedTuple):
    pid: int
    stdin: int | None
    outputs: dict[int, Kind]


def launch(request: Start, workload: Workload, cgroup: Cgroup) -> Launched:
    if not request.argv:
        raise ValueError("the command is empty")
    if any(not name or "=" in name for name in request.env):
        raise ValueError("the name of an environment variable is empty or holds '='")
    user = workload.user(request.user)
    env = {"PATH": _DEFAULT_PATH, "HOME": user.home, "HOSTNAME": workload.settings.hostname}
    if request.terminal:
        env["TERM"] = "xterm-256color"
    env |= workload.settings.env | workload.network_env | request.env

    folder = workload.path(request.working_dir or ".")
    try:
        os.chdir(folder)
    except OSError as error:
        raise GuestError(
            errors.NO_SUCH_FOLDER, f"working folder {os.path.normpath(folder)!r}: {error.strerror}"
        ) from None
    program = find_program(request.argv[0], env["PATH"])
    workload.spawn_as(user)

    ours: list[int] = []
    theirs: list[int] = []
    try:
        stdio: list[int] | str = theirs
        stdin: int | None
        if request.terminal:
            stdio = _open_terminal(request.terminal, user, ours)
            stdin, outputs = ours[1], {ours[0]: Kind.STDOUT}
        else:
            _open_pipes(request.stdin, user, ours, theirs)
            stdin, outputs = ours[0] if request.stdin else None, {ours[-2]: Kind.STDOUT, ours[-1]: Kind.STDERR}
        return Launched(spawn(program, request.argv, env, stdio, cgroup), stdin, outputs)
    except BaseException:
        theirs += ours
        raise
    finally:
        for descriptor in theirs:
            os.close(descriptor)


def resize(descriptor: int, terminal: Terminal) -> None:
    if not (0 < terminal.rows < 1 << 16 and 0 < terminal.columns < 1 << 16):
        raise ValueError("a terminal has from 1 to 65535 rows and columns")
    fcntl.ioctl(descriptor, termios.TIOCSWINSZ, struct.pack("4H", terminal.rows, terminal.columns, 0, 0))


def terminal_number(master: int) -> int:
    return int(struct.unpack("I", fcntl.ioctl(master, _TERMINAL_NUMBER, bytes(4)))[0])


def _open_pipes(with_stdin: bool, user: User, ours: list[int], theirs: list[int]) -> None:
    if not with_stdin:
        theirs.append(os.open("/dev/null", os.O_RDONLY))
    for number in range(0 if with_stdin else 1, 3):
        read_end, write_end = os.pipe()
        ours.append(read_end if number else write_end)
        theirs.append(write_end if number else read_end)
        os.set_blocking(ours[-1], False)
        if user.uid:  # Or the program could not open /dev/stdout.
            os.fchown(read_end, user.uid, user.gid)


def _open_terminal(size: Terminal, user: User, ours: list[int]) -> str:
    # Not os.openpty, whose C library looks up the tty group and could load a module from the image to do so.
    master = os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
    ours += [master, os.dup(master)]
    fcntl.ioctl(master, _UNLOCK_TERMINAL, bytes(4))
    resize(master, size)
    path = f"/dev/pts/{terminal_number(master)}"
    os.chown(path, user.uid, -1)
    return path
