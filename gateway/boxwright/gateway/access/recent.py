"""Answers from the API server that may be acted on for a few seconds."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NoReturn, TypeVar

from boxwright.aio.shared import SharedTasks
from boxwright.kube import KubeError

TRUST_SECONDS = 5.0
_RENEW_SECONDS = 3.0
_WANTED_SECONDS = 30.0

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")


@dataclass(slots=True)
class _Entry(Generic[Answer]):
    answer: Answer
    asked_at: float
    used_at: float


class Recent(Generic[Question, Answer]):
    """While `run` goes, an answer that is in use is renewed before it lapses, so that no request waits for that.

    A "no" is never kept: a new right applies at once, and strangers cannot fill the memory.
    """

    def __init__(self, ask: Callable[[Question], Awaitable[Answer | None]]) -> None:
        self._ask = ask
        self._entries: dict[Question, _Entry[Answer]] = {}
        self._asking: SharedTasks[Question, Answer | None] = SharedTasks()

    def __contains__(self, question: Question) -> bool:
        """Whether the last answer was a "yes", however old."""
        return question in self._entries

    def known(self, question: Question) -> Answer | None:
        entry, moment = self._entries.get(question), time.monotonic()
        if entry is None or moment - entry.asked_at > TRUST_SECONDS:
            return None
        entry.used_at = moment
        return entry.answer

    async def ask(self, question: Question) -> Answer | None:
        answer = await self._asking.run(question, partial(self._update, question))
        if entry := self._entries.get(question):
            entry.used_at = time.monotonic()
        return answer

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as renewals:
            while True:
                await asyncio.sleep(0.5)
                moment = time.monotonic()
                for question, entry in list(self._entries.items()):
                    if moment - entry.used_at > _WANTED_SECONDS:
                        del self._entries[question]
                    elif moment - entry.asked_at > _RENEW_SECONDS and question not in self._asking:
                        renewals.create_task(self._renew(question))

    async def _renew(self, question: Question) -> None:
        with contextlib.suppress(KubeError):  # The answer lapses, and the next request reports the cause.
            await self._asking.run(question, partial(self._update, question))

    async def _update(self, question: Question) -> Answer | None:
        asked_at = time.monotonic()
        answer = await self._ask(question)
        last = self._entries.pop(question, None)
        if answer is not None:
            self._entries[question] = _Entry(answer, asked_at, last.used_at if last else asked_at)
        return answer
