"""Agents and their turns, as files in the user's home. They last as long as the box's disk."""

import fcntl
import json
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from boxwright_agent.errors import RefusedError
from boxwright_agent.vendor import Fields

TEXT_LIMIT = 256 << 10  # Characters of one text in an event.
LINE_LIMIT = 4 << 20
_POLL_SECONDS = 0.1


def check_name(name: str, kind: str) -> str:
    if not re.fullmatch("[A-Za-z0-9][-_A-Za-z0-9]{0,63}", name):
        raise RefusedError("invalid_argument", f"{kind} is 1 to 64 letters, digits, - or _, not {name[:100]!r}")
    return name


def _root() -> Path:
    return Path.home() / ".local/state/boxwright/agents"


class Turn:
    """A file of events. Whoever runs the turn holds a lock on it, so one that is not locked will not grow."""

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self.path = folder / f"{number}.jsonl"
        self.execution = folder / f"{number}.execution"
        self.cancelled = folder / f"{number}.cancelled"

    @property
    def is_running(self) -> bool:
        with self.path.open("rb") as log:
            try:
                fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False

    def begin(self) -> None:
        """The lock goes with `end`, or with this process."""
        draft = self.path.with_suffix(".new")
        self._log = draft.open("wb")
        fcntl.flock(self._log, fcntl.LOCK_EX)
        draft.rename(self.path)

    def record(self, event: Fields) -> None:
        line = json.dumps(_shortened(event))
        if len(line) >= LINE_LIMIT:
            line = json.dumps(_shortened(event | {"input": {"shortened": json.dumps(event["input"])}}))
        self._log.write(f"{line}\n".encode())
        self._log.flush()

    def end(self, outcome: Fields) -> None:
        self.record({"kind": "end", **outcome})
        self._log.close()

    def follow(self, start: int) -> Iterator[Fields]:
        """The events from that index on. The last is always `end`, also if the turn's process was killed."""
        index, is_over = 0, False
        with self.path.open("rb") as log:
            while True:
                if (line := log.readline()).endswith(b"\n"):
                    event = json.loads(line)
                elif is_over:
                    event = {"kind": "end", **self.cut_short()}
                else:
                    log.seek(-len(line), 1)
                    if not (is_over := not self.is_running):
                        time.sleep(_POLL_SECONDS)
                    continue
                if event["kind"] == "end":
                    fcntl.flock(log, fcntl.LOCK_SH)  # Its reader may send the next turn at once.
                    yield event | {"index": index}
                    return
                if index >= start:
                    yield event | {"index": index}
                index += 1

    def cut_short(self) -> Fields:
        if self.cancelled.exists():
            return {"status": "cancelled", "text": "the turn was cancelled"}
        return {"status": "failed", "text": "the turn was cut short: its process was killed, or the box was stopped"}


class Agent:
    def __init__(self, name: str) -> None:
        self.name = check_name(name, "an agent's name")
        self._folder = _root() / name
        try:
            self.settings: Fields = json.loads((self._folder / "settings.json").read_text())
        except FileNotFoundError:
            raise RefusedError("agent_not_found", f"there is no agent {name}") from None

    @classmethod
    def create(cls, name: str, settings: Fields) -> "Agent":
        folder, draft = _root() / check_name(name, "an agent's name"), _root() / f".{secrets.token_hex(8)}"
        (draft / "turns").mkdir(mode=0o700, parents=True)
        (draft / "settings.json").write_text(json.dumps(settings))
        try:
            draft.rename(folder)
        except OSError:
            shutil.rmtree(draft)
            raise RefusedError("already_exists", f"there is an agent {name} already", "Get it by name.") from None
        return cls(name)

    @classmethod
    def all(cls) -> list["Agent"]:
        return [cls(folder.name) for folder in sorted(_root().glob("[!.]*"))]

    @property
    def memory(self) -> Fields:
        path = self._folder / "memory.json"
        return dict(json.loads(path.read_text())) if path.exists() else {}

    @memory.setter
    def memory(self, fields: Fields) -> None:
        (draft := self._folder / "memory.new").write_text(json.dumps(fields))
        draft.rename(self._folder / "memory.json")

    @property
    def turns(self) -> int:
        return sum(1 for _ in self._folder.glob("turns/*.jsonl"))

    @property
    def is_busy(self) -> bool:
        return (turns := self.turns) > 0 and self.turn(turns).is_running

    def describe(self) -> Fields:
        shown = {name: self.settings[name] for name in ("program", "cwd", "model")}
        return {"name": self.name, **shown, "turns": self.turns, "busy": self.is_busy}

    def turn(self, number: int) -> Turn:
        if not (turn := Turn(self._folder / "turns", number)).path.exists():
            raise RefusedError("not_found", f"the agent {self.name} has no turn {number}")
        return turn

    def begin_turn(self, execution: str) -> Turn:
        with (self._folder / "settings.json").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.is_busy:
                raise RefusedError("agent_busy", f"the agent {self.name} is still at its turn {self.turns}")
            turn = Turn(self._folder / "turns", self.turns + 1)
            turn.execution.write_text(execution)
            turn.begin()
            return turn


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_shortened(each) for each in value]
    if isinstance(value, str):
        value = value.encode(errors="replace").decode()  # JavaScript's strings may hold half a character.
        if (over := len(value) - TEXT_LIMIT) > 0:
            return f"{value[: TEXT_LIMIT // 2]}\n[{over} characters were left out]\n{value[-TEXT_LIMIT // 2 :]}"
    return value
