"""`boxwright-agent OPERATION` reads its arguments from stdin as one JSON object, and answers with lines of JSON."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from boxwright_agent import running, skills
from boxwright_agent.errors import RefusedError
from boxwright_agent.store import Agent
from boxwright_agent.vendor import Fields

_SETTING_BYTES = 64 << 10  # Each becomes one argument, which Linux holds to 128 KiB.


def start(
    name: str, program: str = "", cwd: str = ".", model: str = "", instructions: str = "", base_url: str = ""
) -> Iterator[Fields]:
    settings = {"cwd": os.path.abspath(cwd), "model": model, "instructions": instructions, "base_url": base_url}
    for setting, text in settings.items():
        if "\0" in text or len(json.dumps(text, ensure_ascii=False).encode()) > _SETTING_BYTES:
            raise RefusedError("invalid_argument", f"`{setting}` may have {_SETTING_BYTES} bytes, and no NUL")
    settings["program"] = program or running.choose_program()
    running.check(settings)
    yield Agent.create(name, settings).describe()


def get(name: str) -> Iterator[Fields]:
    yield Agent(name).describe()


def list_agents() -> Iterator[Fields]:
    yield from (agent.describe() for agent in Agent.all())


def send(name: str, prompt: str, execution: str = "") -> Iterator[Fields]:
    """Answers at once, and then runs the turn. `execution` is this command's id, for whoever wants to cancel it."""
    if not prompt.strip():
        raise RefusedError("invalid_argument", "the prompt is empty")
    running.check((agent := Agent(name)).settings)
    turn = agent.begin_turn(execution)
    yield {"turn": turn.number}
    running.run_turn(agent, turn, prompt)


def events(name: str, turn: int, start: int = 0) -> Iterator[Fields]:
    yield from Agent(name).turn(turn).follow(start)


def cancel(name: str, turn: int) -> Iterator[Fields]:
    """Names the command to interrupt, if the turn still runs. Only a kill of that command ends all it started."""
    if (found := Agent(name).turn(turn)).is_running:
        found.cancelled.touch()
        yield {"execution": found.execution.read_text()}


def install_skill(path: str) -> Iterator[Fields]:
    yield {"name": skills.install(Path(path))}


def list_skills() -> Iterator[Fields]:
    yield from ({"name": name} for name in skills.installed())


def remove_skill(name: str) -> Iterator[Fields]:
    skills.remove(name)
    yield {"name": name}


_OPERATIONS: dict[str, Callable[..., Iterator[Fields]]] = {
    each.__name__: each
    for each in (start, get, list_agents, send, events, cancel, install_skill, list_skills, remove_skill)
}


def _answers() -> Iterator[Fields]:
    if len(sys.argv) != 2 or sys.argv[1] not in _OPERATIONS:
        raise RefusedError("invalid_argument", f"name one operation of {', '.join(_OPERATIONS)}")
    try:
        return _OPERATIONS[sys.argv[1]](**json.loads(sys.stdin.buffer.read() or b"{}"))
    except (TypeError, ValueError) as error:
        raise RefusedError("invalid_argument", f"the arguments are wrong: {error}") from None


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        for answer in _answers():
            print(json.dumps(answer), flush=True)
    except RefusedError as refusal:
        print(json.dumps(refusal.answer))
        sys.exit(1)


main()
