# Generated from aio/agents.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""Coding agents in a box of the preset `agent`. All their state is in the box, so any client can carry on."""

import os
import secrets
import signal
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Literal

from boxwright.sdk.agent_events import AgentEvent, AgentInfo, Named, RunningTurn, TurnBegun
from boxwright.sdk.errors import (
    BoxwrightError,
    ExecutionNotFoundError,
    GuestFaultError,
    InvalidArgumentError,
    WaitTimeoutError,
)
from boxwright.sdk.settings import LocalPath
from boxwright.sdk.sync.agent_calls import AgentCall, ask, ask_for_all

if TYPE_CHECKING:
    from boxwright.sdk.sync.box_ref import BoxRef

_CANCEL_SECONDS = 10  # For the program to save its conversation.


class Turn:
    """One prompt, and all that the agent does about it. It runs whether or not anybody reads its events."""

    def __init__(self, box: "BoxRef", agent: str, number: int) -> None:
        self.number = number
        self._box = box
        self._agent = agent
        self._names = {"name": agent, "turn": number}
        self._next = 0
        self._end: AgentEvent | None = None

    def __repr__(self) -> str:
        return f"<Turn {self.number} of {self._agent}>"

    def __iter__(self) -> Generator[AgentEvent, None]:
        """The events as they come. After a break or a pause, iterating again goes on where this left off."""
        return self._events(None)

    def wait(self, timeout: float | None = None) -> AgentEvent:
        """The `end` event. If `timeout` runs out, the turn carries on."""
        for _ in self._events(timeout):
            pass
        assert self._end
        return self._end

    def cancel(self) -> AgentEvent:
        """Stop the turn and every process that it started, and return its end. The agent remembers it so far."""
        for running in ask_for_all(self._box, "cancel", RunningTurn, **self._names):
            execution = self._box.attach(running.execution)
            with suppress(ExecutionNotFoundError):
                execution.signal(signal.SIGINT)
                with suppress(WaitTimeoutError):
                    execution.wait(_CANCEL_SECONDS)
                execution.kill()
        return Turn(self._box, self._agent, self.number).wait()

    def _events(self, timeout: float | None) -> Generator[AgentEvent, None]:
        if self._end:
            return
        with (
            AgentCall(self._box, "events", timeout) as call,
            closing(call.answers(AgentEvent, {**self._names, "start": self._next})) as events,
        ):
            for event in events:
                self._next, self._end = event.index + 1, event if event.kind == "end" else None
                yield event
        if not self._end:
            raise GuestFaultError("the turn's events have no end", operation="events")


class Agent:
    """One conversation, which takes one turn at a time."""

    def __init__(self, box: "BoxRef", info: AgentInfo) -> None:
        self.name = info.name
        self.info = info
        """As of the last `refresh`."""
        self._box = box

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    def refresh(self) -> AgentInfo:
        self.info = ask(self._box, "get", AgentInfo, name=self.name)
        return self.info

    def send(self, prompt: str) -> Turn:
        """Begin a turn, and return at once."""
        with AgentCall(self._box, "send", timeout=None) as call:
            begun = call.first(TurnBegun, {"name": self.name, "prompt": prompt, "execution": call.execution.id})
            call.carries_on = True
        return Turn(self._box, self.name, begun.turn)

    def turn(self, number: int | None = None) -> Turn:
        """The turn of that number, from 1, or else the latest. Its events start from the first."""
        return Turn(self._box, self.name, (self.refresh()).turns if number is None else number)


class Skills:
    """Folders with a SKILL.md, which every agent of the box's user knows of from its next turn on."""

    def __init__(self, box: "BoxRef") -> None:
        self._box = box

    def install(
        self, source: LocalPath, *, folder: str = ".", branch: str | None = None, token_env: str | None = None
    ) -> str:
        """Install from a folder on this machine, or from a git repository's URL. Returns the skill's name.

        `folder` is the skill's place within the source. The other options are as for `git.clone`.
        """
        if folder.startswith("/") or ".." in folder.split("/"):
            raise InvalidArgumentError(f"{folder!r} is not within the source", operation="install_skill")
        work = f"/tmp/skill-{secrets.token_hex(8)}"
        try:
            if isinstance(source, str) and "://" in source:
                self._box.git.clone(source, work, branch=branch, depth=1, token_env=token_env)
            else:
                self._box.files.upload(os.path.join(source, folder, "."), f"{work}/{folder}/")
            return (ask(self._box, "install_skill", Named, path=f"{work}/{folder}")).name
        finally:
            with suppress(BoxwrightError):
                self._box.files.remove(work, recursive=True)

    def remove(self, name: str) -> None:
        ask(self._box, "remove_skill", Named, name=name)

    def list(self) -> list[str]:
        return [skill.name for skill in ask_for_all(self._box, "list_skills", Named)]


class Agents:
    def __init__(self, box: "BoxRef") -> None:
        self.skills = Skills(box)
        self._box = box

    def start(
        self,
        name: str = "main",
        *,
        program: Literal["claude", "codex"] | None = None,
        cwd: str | None = None,
        model: str | None = None,
        instructions: str | None = None,
        base_url: str | None = None,
    ) -> Agent:
        """Begin a conversation. Unless set, `program` is the one whose key the box has.

        `instructions` add to the program's own, and `base_url` is a model endpoint in place of the vendor's.
        """
        settings = {"program": program, "cwd": cwd, "model": model, "instructions": instructions, "base_url": base_url}
        return Agent(self._box, ask(self._box, "start", AgentInfo, name=name, **settings))

    def get(self, name: str = "main") -> Agent:
        return Agent(self._box, ask(self._box, "get", AgentInfo, name=name))

    def list(self) -> list[Agent]:
        return [Agent(self._box, info) for info in ask_for_all(self._box, "list_agents", AgentInfo)]
