"""What the server does to itself before it starts a browser, which inherits it all."""

import contextlib
import errno
import os
import pwd
import subprocess
from pathlib import Path

import seccomp

_USER = "user"
_MADV_WIPEONFORK = 18


def confine() -> Path:
    """Returns the home folder, which holds the profiles."""
    with contextlib.suppress(PermissionError, KeyError):  # The box has another user, or no right to change it.
        user = pwd.getpwnam(_USER)
        os.setgroups([])
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
    _hide_fork_detection()
    home = Path(f"/tmp/boxwright-browser-{os.getuid()}")  # It is writable even where the root is not.
    home.mkdir(mode=0o700, exist_ok=True)
    os.chdir(home)
    os.environ["HOME"] = str(home)
    return home


def can_sandbox() -> bool:
    """Chromium's sandbox needs user namespaces, and a user other than root."""
    return os.getuid() != 0 and subprocess.run(["unshare", "--user", "true"], capture_output=True).returncode == 0


def _hide_fork_detection() -> None:
    """Copies of a box would draw the same TLS keys from the generator in Chromium's memory.

    Where BoringSSL cannot detect a fork, it mixes the kernel's entropy into every draw, and that differs in each copy.
    """
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.add_rule(seccomp.ERRNO(errno.EINVAL), "madvise", seccomp.Arg(2, seccomp.EQ, _MADV_WIPEONFORK))
    rules.load()
