import asyncio
import hashlib
import signal

import pytest

from boxwright.guest.output import CAPACITY
from boxwright.protocol import messages
from boxwright.protocol.client import Chunk
from boxwright.protocol.errors import GuestError
from tests.support.waiting import eventually_async

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def count(box, pattern):
    return (await box.output(["ps", "-o", "args"])).splitlines().count(pattern)


async def test_streams_are_kept_apart_and_the_exit_code_comes_last(box):
    result = await box.run("echo one; echo oops >&2; sleep 0.5; echo two; exit 3")
    assert (result.stdout, result.stderr, result.exit.code) == (b"one\ntwo\n", b"oops\n", 3)


async def test_a_signal_is_not_an_exit_code(box):
    ending = (await box.run("kill -USR1 $$")).exit
    assert (ending.code, ending.signal, ending.timed_out) == (None, signal.SIGUSR1, False)


async def test_arguments_stay_text(box):
    awkward = ["$(id)", "a b", "'\"", "", "é😀\n"]
    result = await box.run(["printf", "[%s]", *awkward])
    assert result.stdout.decode() == "".join(f"[{each}]" for each in awkward)


async def test_a_call_beats_the_box_and_the_box_beats_the_image(box):
    assert await box.output("echo $FROM $ONLY") == "box image"
    assert await box.output("echo $FROM", env={"FROM": "call"}) == "call"


async def test_nothing_of_the_agent_is_inherited(box):
    assert await box.output(["ls", "/proc/self/fd"]) == "0\n1\n2\n3"  # The last is that of ls itself.
    status = await box.output(["grep", "-E", "SigBlk|SigIgn", "/proc/self/status"])
    assert status.split() == ["SigBlk:", "0" * 16, "SigIgn:", "0" * 16]
    assert "GLIBC" not in await box.output(["env"])


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"command": ["no-such-tool"]}, "NoSuchProgram", "no-such-tool"),
        ({"command": ["/no/such/tool"]}, "NoSuchProgram", "/no/such/tool"),
        ({"command": ["/etc/passwd"]}, "NotExecutable", "/etc/passwd"),
        ({"command": ["true"], "working_dir": "/nowhere"}, "NoSuchFolder", "/nowhere"),
        ({"command": ["true"], "user": "mallory"}, "UnknownUser", "mallory"),
        ({"command": ["echo", "a\0b"]}, "Invalid", "NUL"),
        ({"command": []}, "Invalid", "empty"),
    ],
)
async def test_what_cannot_start_is_named(box, options, code, named):
    with pytest.raises(GuestError, match=named) as raised:
        await box.start(**options)
    assert raised.value.code == code


async def test_a_user_has_its_ids_home_and_own_streams(box):
    script = "id -u; id -g; echo $HOME; grep CapEff /proc/self/status >/dev/stdout"
    assert (await box.output(script, user="user")).split() == ["1000", "1000", "/home/user", "CapEff:", "0" * 16]
    assert (await box.output("id -u; id -G", user="123:456")).split() == ["123", "456"]
    assert await box.output("id -u") == "0"


async def test_a_timeout_ends_the_whole_tree(box):
    result = await box.run("sleep 901 & setsid sleep 901 & (sleep 901 &); echo started; wait", timeout=2)
    assert (result.stdout, result.exit.timed_out, result.exit.signal) == (b"started\n", True, signal.SIGKILL)

    async def none_left():
        return await count(box, "sleep 901") == 0

    await eventually_async(none_left)


async def test_a_child_may_outlive_its_command_until_that_is_killed(box):
    id = await box.start("(while sleep 0.1; do echo tick; echo >>/tmp/ticks; done) & echo done", reader="test")
    assert (await box.collect(id)).stdout.startswith(b"done\n")
    await box.output("rm -f /tmp/ticks; until [ $(cat /tmp/ticks 2>/dev/null | wc -l) -ge 3 ]; do sleep 0.1; done")
    await box.call(messages.Signal(id=id, signal=signal.SIGKILL))
    assert await box.output("sleep 0.3; rm /tmp/ticks; sleep 0.5; ls /tmp/ticks 2>/dev/null | wc -l") == "0"


async def test_orphans_are_reaped(box):
    assert await box.output("(true &); (true &); sleep 0.5; ps -o stat | grep Z | wc -l") == "0"


async def test_a_slow_reader_loses_nothing_of_a_fast_writer(box):
    await box.output("dd if=/dev/urandom of=/tmp/big bs=1M count=9 2>/dev/null")
    expected = (await box.output("md5sum </tmp/big")).split()[0]
    result = await box.collect(await box.start("cat /tmp/big & cat /tmp/big >&2; wait", reader="test"), pause=0.2)
    assert [hashlib.md5(stream).hexdigest() for stream in (result.stdout, result.stderr)] == [expected] * 2
    assert result.lost == 0


async def test_unread_output_is_bounded_and_the_gap_is_reported(box):
    id = await box.start("dd if=/dev/zero bs=1M count=10 2>/dev/null; echo end")
    report = await box.call(messages.Wait(id=id))
    assert (report.stdout[-4:], len(report.stdout), report.truncated) == ("end\n", 4096, True)
    result = await box.collect(id)
    assert len(result.stdout) <= CAPACITY
    assert result.lost + len(result.stdout) == (10 << 20) + 4


async def test_a_reader_that_detaches_frees_the_writer(box):
    id = await box.start("dd if=/dev/zero bs=1M count=10", reader="gone")

    async def held_up():
        listed = (await box.call(messages.ListProcesses())).processes
        return next(each for each in listed if each.id == id and not each.finished).output_size > CAPACITY * 0.9

    await eventually_async(held_up)
    await box.call(messages.Detach(id=id, reader="gone"))
    assert (await box.call(messages.Wait(id=id))).process.exit.code == 0


async def test_an_id_starts_once(box):
    start = messages.Start(id="once", argv=["sh", "-c", "echo x >>/tmp/once"])
    await asyncio.gather(*(box.call(messages.Wait(id="once", start=start)) for _ in range(5)))
    assert await box.output("wc -l </tmp/once") == "1"


async def test_many_commands_run_at_once(box):
    outputs = await asyncio.gather(*(box.output(f"sleep 0.3; echo {number}") for number in range(30)))
    assert outputs == [str(number) for number in range(30)]


async def test_stdin_carries_every_byte_once_however_often_it_is_sent(box):
    data = bytes(range(256)) * 1200
    id = await box.start(["cat"], stdin=True, reader="test")
    await box.call(messages.WriteInput(id=id, offset=0), data[:1000])
    with pytest.raises(GuestError, match="has 1000 bytes"):
        await box.call(messages.WriteInput(id=id, offset=2000), b"x")
    written = await box.call(messages.WriteInput(id=id, offset=0, close=True), data)
    assert (written.offset, (await box.collect(id)).stdout) == (len(data), data)


async def test_a_terminal_resizes_and_interrupts(box):
    script = "trap 'echo caught; exit 7' INT; read line; stty size; echo $line; while :; do sleep 0.1; done"
    id = await box.start(script, terminal=messages.Terminal(columns=80, rows=24), user="user", reader="test")
    await box.call(messages.Resize(id=id, terminal=messages.Terminal(columns=100, rows=30)))
    await box.call(messages.WriteInput(id=id), b"hi\n")

    async def answered():
        return b"30 100\r\nhi" in b"".join(
            [item.data async for item in box.vm.guest.stream(messages.Read(id=id, follow=False)) if type(item) is Chunk]
        )

    await eventually_async(answered)
    await box.call(messages.WriteInput(id=id), b"\x03")
    result = await box.collect(id)
    assert (b"caught" in result.stdout, result.exit.code) == (True, 7)


async def test_on_failure_restarts_until_a_run_succeeds(box):
    id = await box.start("echo x >>/tmp/runs; wc -l </tmp/runs; [ $(wc -l </tmp/runs) = 3 ]", restart="OnFailure")
    report = await box.call(messages.Wait(id=id))
    assert (report.stdout.split(), report.process.restarts, report.process.exit.code) == (["1", "2", "3"], 2, 0)


async def test_a_kill_ends_restarts(box):
    id = await box.start(["true"], restart="Always")
    assert not (await box.call(messages.Wait(id=id, after=1))).process.finished
    await box.call(messages.Signal(id=id, signal=signal.SIGKILL))
    assert (await box.call(messages.Wait(id=id))).process.finished


async def test_waiting_for_a_port(box):
    with pytest.raises(GuestError, match="port 8000"):
        await box.call(messages.WaitForPort(port=8000, timeout=0.1))
    await box.start("sleep 0.3; httpd -f -p 127.0.0.1:8000")
    assert await box.call(messages.WaitForPort(port=8000, timeout=120)) == messages.Done()


async def test_usage_follows_the_workload(box):
    (before,) = (await box.call(messages.GetUsage())).samples
    await box.output("dd if=/dev/zero of=/dev/shm/x bs=1M count=16; dd if=/dev/zero of=/tmp/x bs=1M count=8; sync")
    (after,) = (await box.call(messages.GetUsage())).samples
    assert after.memory_used - before.memory_used > 12 << 20
    assert after.disk_used - before.disk_used >= 8 << 20
    assert after.cpu_seconds > before.cpu_seconds
