"""Reads output window by window, and carries on at its offset after any break."""

import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress

from boxwright.api.executions import MAIN, ExecutionInfo
from boxwright.api.routes import Route
from boxwright.api.streams import OFFSET_HEADER
from boxwright.sdk.aio.session import SILENCE_SECONDS, AsyncSession
from boxwright.sdk.errors import BoxwrightError, ConnectionLostError, WaitTimeoutError
from boxwright.sdk.frames import Decoder
from boxwright.sdk.requests import BackOff, Deadline, Request
from boxwright.sdk.results import Output
from boxwright.sdk.transport.asynchronous import repeating

_RENEW_SECONDS = 5  # A box lets go of a reader that stays away for 30.
_NEVER = Deadline(None)


class AsyncReader:
    """With a `name`, the box holds output for it. `opening` is sent in place of the first read.

    With `until_prompt`, it has also `ended` once the command waits for input.
    """

    def __init__(
        self,
        session: AsyncSession,
        route: Route,
        parts: Mapping[str, str],
        *,
        name: str | None = None,
        offset: int = 0,
        follow: bool = True,
        opening: Request | None = None,
        until_prompt: bool = False,
    ) -> None:
        self.name = name
        self.ended: ExecutionInfo | None = None
        self._session = session
        self._route = route
        self._parts = parts
        self._follow = follow
        self._opening = opening
        self._until_prompt = until_prompt
        self._decoder = Decoder(offset)
        self._asked_at = time.monotonic()
        self._heard_at: float | None = None

    @property
    def offset(self) -> int:
        return self._decoder.offset

    async def pieces(self, deadline: Deadline = _NEVER) -> AsyncGenerator[Output, None]:
        decoder, back_off = self._decoder, BackOff()
        while not self.ended:
            request, frames_before = self._opening or self._read(self._follow), decoder.frames_seen
            decoder.begin_window()
            try:
                with await self._session.open(request, timeout=deadline.remaining()) as answer:
                    self._heard_at = time.monotonic()
                    if self._opening:
                        self._opening, decoder.offset = None, int(answer.header(OFFSET_HEADER) or decoder.offset)
                    while data := await answer.read(deadline.remaining(SILENCE_SECONDS)):
                        for piece in decoder.feed(data):
                            yield piece
                if not decoder.end:
                    raise ConnectionLostError("the output broke off", operation=request.operation)
            except BoxwrightError as error:
                if decoder.frames_seen > frames_before:
                    back_off.reset()
                if not decoder.end and not deadline.passed:
                    await self._session.pause_or_raise(request, error, back_off)
            else:
                back_off.reset()
            if decoder.end and (decoder.end.done or self._is_at_prompt(decoder.end.execution)):
                self.ended = decoder.end.execution
            elif deadline.passed:
                raise WaitTimeoutError(f"the wait of {deadline.seconds:g} s ran out", operation=request.operation)

    async def pieces_at_leisure(self) -> AsyncGenerator[Output, None]:
        """For a caller who may take any time over a piece. The box goes on holding the rest."""
        caller_busy = False

        async def renew() -> None:
            if caller_busy and not self.ended and time.monotonic() - self._asked_at > _RENEW_SECONDS:
                with suppress(BoxwrightError), await self._session.open(self._read(follow=False)) as answer:
                    await answer.read(SILENCE_SECONDS)

        async with repeating(renew, _RENEW_SECONDS), aclosing(self.pieces()) as pieces:
            async for piece in pieces:
                caller_busy = True
                yield piece
                caller_busy = False

    def _is_at_prompt(self, execution: ExecutionInfo) -> bool:
        return self._until_prompt and execution.status == "running" and execution.prompt is not None

    def _read(self, follow: bool) -> Request:
        self._asked_at = time.monotonic()
        query: dict[str, object] = {"offset": self.offset, "reader": self.name, "follow": follow}
        if self._until_prompt:
            query["until_prompt"] = True
        if self._heard_at and self._parts.get("execution", MAIN) == MAIN:  # Each start has a new process of that id.
            query["heard_ago"] = self._asked_at - self._heard_at
        return Request(self._route, self._parts, query)
