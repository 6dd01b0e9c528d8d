"""The commands, run as a user runs them."""

import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from boxwright.crds.resource import API_VERSION
from boxwright.local.home import Home
from boxwright.local.processes import Processes
from tests.support.waiting import eventually

BOXWRIGHT = Path(sys.executable).with_name("boxwright")


class User:
    def __init__(self, home):
        self.home = home

    def run(self, *command, code=0, **variables):
        environment = {**os.environ, "BOXWRIGHT_HOME": str(self.home), **variables}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result.stdout + result.stderr

    def boxwright(self, *arguments, **options):
        return self.run(BOXWRIGHT, *arguments, **options)

    def shell(self, script):
        return self.run(
            "sh", "-ec", f'exports=$("$0" env); eval "$exports"; {script}', BOXWRIGHT, HOME=self.home.parent
        )

    def run_in_box(self, *scripts):
        """Apply a Box with these execs, and return the output of the last."""
        execs = [{"name": f"step-{index}", "command": ["sh", "-c", script]} for index, script in enumerate(scripts)]
        box = {"apiVersion": API_VERSION, "kind": "Box", "metadata": {"name": "kept"}, "spec": {"execs": execs}}
        self.shell(f"echo {shlex.quote(json.dumps(box))} | kubectl apply -f -")
        self.shell("kubectl wait box/kept --for=condition=ExecsFinished --timeout=5m")
        return self.shell("kubectl get box/kept -o 'jsonpath={.status.execs[-1].stdout}'")

    def processes(self):
        """Every process that names this home or has part of it mounted, whatever the records say."""
        mounted = bytes(self.home).replace(b" ", rb"\040")
        pids = set()
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # It has just ended.
                if bytes(self.home) in (path / "cmdline").read_bytes() or mounted in (path / "mountinfo").read_bytes():
                    pids.add(int(path.name))
        return pids


@pytest.fixture
def user(tmp_path):
    user = User(tmp_path / f"it's a $home [red] {'x' * 120}")
    yield user
    user.boxwright("down")


def test_a_cluster_from_up_to_purge(user):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: user.boxwright("up", "--nodes", "2"), range(2)))
    assert user.shell("kubectl get nodes -o name").split() == ["node/node-1", "node/node-2"]
    assert user.shell("helm version --short").startswith("v3")
    write = "echo 42 >> /answer"
    user.run_in_box(write)

    records = Processes(Home(user.home))
    pids = {name: records.pid(name) for name in records.names()}
    assert set(pids.values()) < user.processes()  # The rest are VMMs.
    user.boxwright("up")
    assert {name: records.pid(name) for name in records.names()} == pids
    assert "has 2 nodes" in user.boxwright("up", "--nodes", "1", code=1)

    os.kill(pids["operator"], signal.SIGKILL)
    eventually(lambda: not records.pid("operator"))
    assert "operator has died" in user.boxwright("doctor", code=1)
    user.boxwright("up")
    assert [name for name in pids if records.pid(name) != pids[name]] == ["operator"]

    user.boxwright("down")
    assert user.processes() == set()
    user.boxwright("up")
    assert user.run_in_box(write, "cat /answer") == "42\n"

    user.boxwright("down", "--purge")
    assert user.processes() == set()
    assert not user.home.exists()


@pytest.mark.parametrize("command", [["up"], ["down", "--purge"]])
def test_a_folder_that_is_no_home_is_left_alone(user, command):
    user.home.mkdir()
    (user.home / "thesis.txt").write_text("years of work")
    assert str(user.home) in user.boxwright(*command, code=1)
    assert [path.name for path in user.home.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [("node: {vmm: xen}", "node.vmm"), ("nodes: {}", "nodes"), ("broker: {port: 1}", "broker"), ("{", "settings.yaml")],
)
def test_bad_settings_are_named_before_anything_starts(user, settings, complaint):
    user.home.mkdir()
    (user.home / "settings.yaml").write_text(settings)
    assert complaint in user.boxwright("up", code=1)
    assert user.processes() == set()


def test_missing_packages_come_with_the_command_that_installs_them(user, tmp_path):
    (tmp_path / "status").touch()
    for command in ("up", "doctor"):
        output = user.boxwright(command, code=1, DPKG_ADMINDIR=str(tmp_path))
        assert "apt-get install" in output
        assert "skopeo" in output


def test_up_needs_root(user):
    # In a new user namespace we are nobody, yet can still read the checkout.
    assert "sudo" in user.run("unshare", "--user", BOXWRIGHT, "up", code=1)


def test_env_without_a_cluster_says_how_to_get_one(user):
    assert "boxwright up" in user.boxwright("env", code=1)


def test_doctor_names_the_vmm(user):
    assert any(name in user.boxwright("doctor") for name in ("qemu", "cloud-hypervisor"))


def test_help_loads_no_server_code(user):
    imports = user.boxwright("--help", PYTHONPROFILEIMPORTTIME="1")
    assert "typer" in imports
    for module in ("boxwright.node", "boxwright.operator", "cryptography", "httpx", "pydantic", "rattler"):
        assert module not in imports
