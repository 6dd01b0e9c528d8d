import fcntl
import os
import signal
import struct
import termios

import asyncssh

from tests.support.waiting import eventually
from tests.test_ssh.openssh import TIMEOUT


def test_a_command_has_its_streams_and_exit_status(admin):
    data = os.urandom(3 << 20)
    result = admin.run("ssh", "box", "cat; echo trouble >&2; exit 7", input=data, code=7)
    assert (result.stdout == data, result.stderr) == (True, b"trouble\n")


def test_an_account_runs_as_its_user_at_home(alice):
    assert alice.says("echo $(id -u) $(id -G) $PWD $USER $SHELL") == "1234 1234 2000 /home/app app /bin/bash"


def test_only_harmless_variables_come_from_the_client(admin):
    result = admin.run("ssh", "-o", "SetEnv=LANG=C.UTF-8 BASH_ENV=/x", "box", "echo $LANG/$BASH_ENV")
    assert result.stdout == b"C.UTF-8/\n"


def test_a_shell_has_a_terminal_that_resizes_and_interrupts(admin):
    ours, theirs = os.openpty()
    seen = bytearray()

    def shows(text, after):
        seen.clear()
        os.write(ours, after)
        while text not in seen:
            seen.extend(os.read(ours, 4096))

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    resize(30, 100)
    with admin.started("box", stdin=theirs, stdout=theirs) as ssh:
        os.close(theirs)
        shows(b"vt100 30 100", b"echo $TERM $(stty size)\n")
        resize(40, 120)
        ssh.send_signal(signal.SIGWINCH)
        shows(b"is 42", b"until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; echo is $((6 * 7))\n")
        shows(b"is 43", b"sh -c 'echo is $((43)); exec sleep 1000'\n")
        shows(b"^C", b"\x03")
        os.write(ours, b"exit $?\n")
        assert ssh.wait(TIMEOUT) == 130
    os.close(ours)


async def test_signals_go_both_ways(connect_by_library):
    """OpenSSH's client cannot send one."""
    async with connect_by_library() as connection:
        process = await connection.create_process("echo ready; exec sleep 1000", stdin=asyncssh.DEVNULL)
        await process.stdout.readline()
        process.send_signal("TERM")
        assert (await process.wait()).exit_signal[0] == "TERM"


def test_a_client_that_vanishes_hangs_up_its_command(admin, box):
    with admin.started("box", "echo $$; exec sleep 1000") as ssh:
        pid = int(ssh.stdout.readline())
    eventually(lambda: box.exec(f"kill -0 {pid}").exit_code)


def test_an_unknown_user_is_named(box, login, key):
    box.ssh.configure([{"login": "ghost", "user": "nobody-here", "authorized_keys": [key.public]}])
    assert b"has no user 'nobody-here'" in login("ghost", key).run("ssh", "box", "true", code=255).stderr
