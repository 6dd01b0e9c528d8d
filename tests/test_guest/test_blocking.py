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
from tests.support.waiting import eventually

SLEEPERS = Sleepers()


def python(source):
    return [sys.executable, "-ISc", f"import os, select, threading, time; {source}"]


def tree(pid):
    children = [int(each) for path in Path(f"/proc/{pid}/task").glob("*/children") for each in path.read_text().split()]
    return [pid, *(descendant for child in children for descendant in tree(child))]


@contextlib.contextmanager
def running(argv, *, terminal):
    """Gives the process, a function that tells whether it waits, and our end of its output."""
    if terminal:
        ours, theirs = os.openpty()
        source, argv = terminal_name(terminal_number(ours)), ["setsid", "--ctty", *argv]
    else:
        theirs, ours = os.pipe()
        source = pipe_name(os.fstat(ours).st_ino)
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs if terminal else subprocess.PIPE) as process:
        try:
            output = ours if terminal else process.stdout.fileno()
            yield process, lambda: reads(source, SLEEPERS.awaited(tree(process.pid))), output
        finally:
            for pid in tree(process.pid):
                os.kill(pid, signal.SIGKILL)
            os.close(ours)
            os.close(theirs)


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
