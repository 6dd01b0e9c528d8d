"""The program in a real terminal."""

import os
import subprocess
import termios

import pytest

from tests.test_cli.conftest import BOXWRIGHT


class Terminal:
    def __init__(self, environment):
        self.keyboard, self.device = os.openpty()
        self._environment = {**environment, "TERM": "xterm-256color"}
        self._screen = b""
        termios.tcsetwinsize(self.device, (31, 101))

    def start(self, *arguments):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        return subprocess.Popen(["setsid", "--ctty", BOXWRIGHT, *arguments], env=self._environment, **streams)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, text):
        while text.encode() not in self._screen:
            self._screen += os.read(self.keyboard, 4096)
        self._screen = self._screen.partition(text.encode())[2]


@pytest.fixture
def terminal(cli):
    opened = Terminal(cli.environment)
    yield opened
    os.close(opened.keyboard)
    os.close(opened.device)


def test_a_working_shell(terminal):
    settings = termios.tcgetattr(terminal.device)
    process = terminal.start("exec", "shared", "-it", "--", "bash")
    terminal.expect("# ")
    terminal.type("echo $TERM $(stty size) $((6 * 7))é\r")
    terminal.expect("xterm-256color 31 101 42é")

    terminal.type("cat /etc/os-rel\t")
    terminal.expect("ease")
    terminal.type("\x15sh -c 'echo asleep$0; exec sleep 1000' 1\r")
    terminal.expect("asleep1")
    terminal.type("\x03")
    terminal.expect("# ")
    terminal.type("echo code $?\r")
    terminal.expect("code 130")

    termios.tcsetwinsize(terminal.device, (50, 132))
    terminal.type("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.1; done; exit 6\r")
    assert process.wait() == 6
    assert termios.tcgetattr(terminal.device) == settings


def test_a_copy_shows_its_progress(terminal, folder, tmp_path):
    (tmp_path / "data").write_bytes(bytes(2 << 20))
    process = terminal.start("cp", tmp_path / "data", f"shared:{folder}/")
    terminal.expect("2.0/2.0 MiB")
    assert process.wait() == 0
