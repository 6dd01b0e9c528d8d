import signal
import time

import pytest

from boxwright.protocol import messages
from boxwright.protocol.saving import Freeze, Thaw

pytestmark = pytest.mark.asyncio(loop_scope="session")
TERMINAL = {"terminal": messages.Terminal(columns=80, rows=24)}


async def next_prompt(box, id):
    """None if the command ends first."""
    return (await box.call(messages.Wait(id=id, prompts=True))).process.prompt


async def answer(box, id, text):
    await box.call(messages.WriteInput(id=id), text)


@pytest.mark.parametrize("input", [{"stdin": True}, TERMINAL], ids=["pipe", "terminal"])
async def test_each_read_has_its_own_prompt_or_none(box, input):
    id = await box.start("printf 'Go on? [Y/n] ' >&2; read a; read b; (sleep 0.3; printf 'Name: '; head -n1)", **input)
    for expected in ("Go on? [Y/n] ", "", "Name: "):
        assert await next_prompt(box, id) == messages.Prompt(output=expected, hidden=False)
        await answer(box, id, b"y\n")
    assert await next_prompt(box, id) is None


@pytest.mark.parametrize("script", ["printf '[Y/n] '; sleep 0.7", "sleep 0.7 | cat"])
async def test_a_command_that_reads_no_input_of_ours_is_not_waiting(box, script):
    assert await next_prompt(box, await box.start(script, stdin=True)) is None


async def test_a_password_is_read_from_the_terminal_itself_by_any_user(box):
    id = await box.start("stty -echo; printf 'Word: '; head -n1 </dev/tty", user="1000", **TERMINAL)
    assert await next_prompt(box, id) == messages.Prompt(output="Word: ", hidden=True)
    await box.call(messages.Signal(id=id, signal=signal.SIGKILL))


async def test_a_timeout_tells_of_the_prompt(box):
    id = await box.start("printf 'Sure? '; read a", stdin=True, timeout=2)
    process = (await box.call(messages.Wait(id=id))).process
    assert (process.exit.timed_out, process.exit.stuck, process.prompt.output) == (True, False, "Sure? ")


async def test_only_a_silent_idle_command_is_stuck(box):
    scripts = ["sleep 600", "while :; do echo; sleep 0.1; done", "while :; do :; done", "read a"]
    stuck, *others = [await box.start(script, stdin=True, stuck_after=1) for script in scripts]
    for id in (stuck, await box.start("sleep 600", stuck_after=1)):
        ending = (await box.call(messages.Wait(id=id))).process.exit
        assert (ending.stuck, ending.timed_out) == (True, True)
    for id in others:
        await box.call(messages.Signal(id=id, signal=signal.SIGKILL))
        assert not (await box.call(messages.Wait(id=id))).process.exit.timed_out


async def test_a_prompt_outlasts_a_freeze(box):
    id = await box.start("printf 'Sure? '; read -t 600 a", stdin=True)  # BusyBox polls.
    asked = await next_prompt(box, id)
    await box.call(Freeze(flush=True))
    await box.call(Thaw(entropy="00", time=time.time(), restored=False))
    assert await next_prompt(box, id) == asked == messages.Prompt(output="Sure? ", hidden=False)
    await box.call(messages.Signal(id=id, signal=signal.SIGKILL))
