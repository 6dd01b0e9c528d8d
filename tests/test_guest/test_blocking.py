"""Real programs on this machine, and the ways in which they wait."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from boxwright.guest.launch import terminal_number
from boxwright.guest.prompts import Stillness, reads
from boxwright.linux.blocking import Sleepers, pipe_name, terminal_name
from tests.support.clients import node_folder
from tests.support.waiting import eventually

SLEEPERS = Sleepers()


@pytest.fixture(autouse=True)
def node_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(node_folder() / "bin"), prepend=":")


def python(source):
    return [sys.executable, "-ISc", f"import os, select, threading, time; {source}"]


def tree(pid):
    children = []
    with contextlib.suppress(OSError):  # It has just ended.
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, path.read_text().split())
    return [pid, *(descendant for child in children for descendant in tree(child))]


@contextlib.contextmanager
def started(argv, descriptors, **options):
    with subprocess.Popen(argv, **options) as process:
        try:
            yield process
        finally:
            for pid in tree(process.pid) if process.poll() is None else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for descriptor in descriptors:
                os.close(descriptor)


@contextlib.contextmanager
def in_a_terminal(argv, **options):
    """Gives the process, the name of its input, and our end of its output."""
    ours, theirs = ends = os.openpty()
    with started(["setsid", "--ctty", *argv], ends, stdin=theirs, stdout=theirs, stderr=theirs, **options) as process:
        yield process, terminal_name(terminal_number(ours)), ours


@contextlib.contextmanager
def with_pipes(argv):
    theirs, ours = ends = os.pipe()
    with started(argv, ends, stdin=theirs, stdout=subprocess.PIPE) as process:
        yield process, pipe_name(os.fstat(ours).st_ino), process.stdout.fileno()


@contextlib.contextmanager
def running(argv, *, terminal):
    """Gives the process, a function that tells whether it waits, and our end of its output."""
    with (in_a_terminal if terminal else with_pipes)(argv) as (process, name, output):
        yield process, lambda: reads(name, SLEEPERS.awaited(tree(process.pid))), output


READLINE = "require('readline').createInterface(process.stdin, process.stdout).question('? ', () => {})"
WAITERS = {
    "read": ["sh", "-c", "read a"],
    "child": ["sh", "-c", "cat | cat"],
    "thread": python("threading.Thread(target=os.read, args=(0, 1)).start(); time.sleep(600)"),
    "select": python("select.select([os.dup2(0, 70)], [], [])"),
    "poll": python("p = select.poll(); p.register(os.pipe()[0]); p.register(0, select.POLLIN); p.poll()"),
    "epoll": python("p = select.epoll(); p.register(0, select.EPOLLIN); p.poll()"),
    "readline": ["bash", "--norc", "-c", "read -e a"],
    "node": ["node", "-e", READLINE],
    "inner terminal": ["script", "-qc", "read a", "/dev/null"],
}
SAY = "os.write(1, b'[Y/n]')"
OTHERS = {
    "sleep": python(f"{SAY}; time.sleep(600)"),
    "another pipe": python(f"{SAY}; os.read(os.pipe()[0], 1)"),
    "select for errors": python(f"{SAY}; select.select([], [], [0])"),
    "poll for a hang-up": python(f"p = select.poll(); p.register(0, select.POLLHUP); {SAY}; p.poll()"),
    "node": ["node", "-e", "process.stdin; console.log('[Y/n]'); setTimeout(() => {}, 600000)"],
    "inner terminal": ["script", "-qc", "echo '[Y/n]'; sleep 600", "/dev/null"],
}


def is_asleep(pid):
    return all(Path(f"/proc/{each}/stat").read_text().rpartition(") ")[2][0] == "S" for each in tree(pid))


@pytest.mark.parametrize("terminal", [False, True], ids=["pipe", "terminal"])
@pytest.mark.parametrize("way", WAITERS)
def test_a_reader_is_found(way, terminal):
    with running(WAITERS[way], terminal=terminal) as (_, waits, _):
        eventually(waits)


@pytest.mark.parametrize("terminal", [False, True], ids=["pipe", "terminal"])
@pytest.mark.parametrize("way", OTHERS)
def test_other_sleepers_are_not_waiting(way, terminal):
    with running(OTHERS[way], terminal=terminal) as (process, waits, output):
        assert b"[Y/n]" in os.read(output, 100)
        eventually(lambda: is_asleep(process.pid))
        assert not waits()


def test_a_reader_of_dev_tty_is_found():
    with running(["sh", "-c", "exec cat /dev/tty </dev/null"], terminal=True) as (_, waits, _):
        eventually(waits)


def test_a_stopped_reader_waits_only_once_it_goes_on():
    with running(WAITERS["poll"], terminal=False) as (process, waits, _):
        eventually(waits)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        assert not waits()
        process.send_signal(signal.SIGCONT)
        eventually(waits)


def test_stillness_counts_from_the_last_sign_of_life():
    stillness = Stillness(100)
    samples = [(0, 0)] * 4 + [(1, 0)] * 4 + [(1, 2), (1, 2.2), (1, 2.4), (1, 2.6), (1, 2.8)]
    assert [stillness.has_lasted(*sample) for sample in samples] == [False] * 12 + [True]
