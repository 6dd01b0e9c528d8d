import json
import subprocess

import pytest

from boxwright.local.errors import LocalClusterError
from boxwright.local.home import Home
from boxwright.local.processes import Component, Processes


@pytest.fixture
def processes(tmp_path):
    processes = Processes(Home(tmp_path))
    yield processes
    for name in processes.names():
        processes.stop(name)


def test_a_component_that_dies_shows_the_end_of_its_log(processes):
    with pytest.raises(LocalClusterError, match=r"(?s)quitter has died.*quitter\.log.*last words"):
        processes.ensure(Component("quitter", ["sh", "-c", "echo last words >&2"], lambda: False))


def test_a_component_is_restarted_only_when_what_it_reads_changes(processes, tmp_path):
    settings = tmp_path / "settings"
    component = Component("sleeper", ["sleep", "600"], lambda: True, reads=[settings])
    pids = []
    for content in ("old", "old", "new"):
        settings.write_text(content)
        processes.ensure(component)
        pids.append(processes.pid("sleeper"))
    assert pids[0] == pids[1] != pids[2]


def test_a_stranger_that_has_a_recorded_pid_is_not_signalled(processes, tmp_path):
    stranger = subprocess.Popen(["sleep", "600"])
    try:
        record = {"pid": str(stranger.pid), "birth": "another boot/1", "fingerprint": ""}
        (Home(tmp_path).private("run") / "etcd.process").write_text(json.dumps(record))
        processes.stop("etcd")
        assert stranger.poll() is None
        assert processes.names() == []
    finally:
        stranger.kill()
        stranger.wait()
