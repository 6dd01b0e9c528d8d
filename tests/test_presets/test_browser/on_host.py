"""An image's programs in namespaces of this machine, where a browser is far quicker than under emulation."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from boxwright.local.home import default_cache
from boxwright.sdk.results import ExecResult
from boxwright.sdk.sync.browser import Browser

_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
_ENTER = """
mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount -t tmpfs tmpfs "$0/dev/shm" \
&& mount --bind -o ro "$1" "$0/srv" && echo "127.0.0.1 localhost" > "$0/etc/hosts" && exec chroot "$0" cat
"""


class OnHost:
    """As much of a box as its `browser` needs. A port is reached directly, in the caller's network."""

    def __init__(self, pid, environment):
        self.browser = Browser(self)
        self._enter = ["nsenter", f"--target={pid}", "--mount", "--pid", "--root", "--wd"]
        self._environment = _ENVIRONMENT | environment

    def exec(self, command, stdin=b"", timeout=None):
        given = stdin.encode() if isinstance(stdin, str) else stdin
        options = {"env": self._environment, "capture_output": True, "timeout": timeout}
        done = subprocess.run([*self._enter, *command], input=given, **options)
        return ExecResult(command, done.returncode, None, False, 0, done.stdout, done.stderr, 0)

    def expose(self, port, **_):
        return SimpleNamespace(url=f"http://127.0.0.1:{port}/")


@contextmanager
def on_host(layout, **environment):
    """It sees only its own processes, which end with the block. The test's pages are in /srv."""
    container = _buildah("from", "--quiet", f"oci:{layout}:latest")
    try:
        command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", _ENTER]
        command += [_buildah("mount", container), Path(__file__).with_name("site")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as holder:
            holder.stdin.write(b".")
            assert holder.stdout.read(1) == b".", "cannot enter the image"
            yield OnHost(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().strip(), environment)
    finally:
        _buildah("rm", container)


def _buildah(*arguments):
    storage = f"--root={default_cache() / 'buildah'}", f"--runroot={default_cache() / 'buildah-run'}"
    return subprocess.run(
        ["buildah", *storage, *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()
