"""The spares of one Image and size on this node."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

from prometheus_client import Counter

from boxwright.aio.waiting import uninterrupted, wait_for_event
from boxwright.crds.image import Image
from boxwright.crds.node_report import PoolReport
from boxwright.node.boxes.problems import DISK_FULL, Problem, explain
from boxwright.node.boxes.room import Room
from boxwright.node.spares.making import Kind, Maker, Spare
from boxwright.node.templates import Template

FAILURES_AN_HOUR = 3

_HOUR = 3600
_RETRY_SECONDS = 1.0
_FULL_DISK_SECONDS = 5.0
_LONGEST_PULL_RETRY = 120.0
_QUIET_SECONDS = 1.0  # A claimed spare's first commands get this long before its replacement competes with them.
_LONGEST_MESSAGE = 2000

_ENDS = Counter("boxwright_spares_ended", "Spares that have left their pool, or failed to reach it.", ["outcome"])
_CLAIMED, _YIELDED, _RETIRED, _FAILED = map(_ENDS.labels, ("claimed", "yielded", "retired", "failed"))

logger = logging.getLogger(__name__)


class Pool:
    """One task makes the spares, one at a time, and counts only what it holds itself. So it cannot overshoot."""

    def __init__(
        self, kind: Kind, image: Image, maker: Maker, room: Room, folder: Path, on_news: Callable[[], None]
    ) -> None:
        self.kind = kind
        self.likeness = kind.likeness
        self.count = 0
        self.ready: list[Spare] = []
        self.in_use: set[Path] = set()
        self._image = image
        self._maker = maker
        self._room = room
        self._folder = folder
        self._on_news = on_news
        self._removals: set[asyncio.Task[None]] = set()
        self._failures: deque[float] = deque(maxlen=FAILURES_AN_HOUR)
        self._problem: Problem | None = None
        self._is_prepared = False
        self._made = 0
        self._quiet_until = 0.0
        self._stirred = asyncio.Event()

    def update(self, image: Image, count: int) -> None:
        if image.metadata.generation != self._image.metadata.generation:  # Someone may have mended it.
            self._failures.clear()
            self._problem = None
        elif count == self.count:
            return
        self._image, self.count = image, count
        while len(self.ready) > count:
            self._drop(self.ready[-1], _RETIRED)
        self._stirred.set()
        self._on_news()

    def claim(self) -> Spare | None:
        """Nothing is awaited here, so no two boxes get the same. Its room is free for the box to take."""
        if not self.ready:
            return None
        spare = self.ready.pop(0)
        self._room.repay(spare.disk.name)
        spare.vm.jail.on_end = lambda: None
        _CLAIMED.inc()
        if not self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            self._stirred.set()
        return spare

    def report(self) -> PoolReport:
        problem = self._problem
        return PoolReport(
            image_uid=self._image.uid,
            generation=self._image.metadata.generation,
            digest=self.kind.image.digest,
            size=self.kind.size,
            namespace=None if self.kind.is_preset else self.kind.namespace,
            likeness=self.likeness,
            ready=len(self.ready),
            made=self._made,
            is_prepared=self._is_prepared,
            failure=problem.reason if problem and problem.stalled else "",
            message=problem.message[:_LONGEST_MESSAGE] if problem else "",
        )

    async def run(self) -> NoReturn:
        """Cancelling it destroys the spares."""
        try:
            template = await self._fetch()
            self.in_use = self._maker.folders(self.kind, template)
            while True:
                self._stirred.clear()
                await self._await_removals()
                pause = await self._advance(template)
                if pause != 0:
                    await wait_for_event(self._stirred, pause)
        finally:
            self.update(self._image, 0)
            await uninterrupted(self._await_removals())

    async def _fetch(self) -> Template:
        delay = _RETRY_SECONDS
        while True:
            try:
                template = await self._maker.fetch(self.kind, self._image)
            except Exception as error:
                self._show(Problem("PullFailed", explain(error).message, stalled=False))
                await asyncio.sleep(delay)
                delay = min(2 * delay, _LONGEST_PULL_RETRY)
            else:
                self._show(None)
                return template

    async def _advance(self, template: Template) -> float | None:
        """Take one step. Returns how long to wait before the next, unless something happens."""
        if (quiet := self._quiet_until - time.monotonic()) > 0:
            return quiet
        if self._quiet_until:
            self._quiet_until = 0.0
            self._on_news()
        if self._is_prepared and len(self.ready) >= self.count:
            self._show(None)
            return None
        if (rest := self._rest_until() - time.monotonic()) > 0:
            return rest
        try:
            if self._is_prepared:
                return await self._add(template)
            await self._maker.prepare(self.kind, template)
            self._is_prepared, self._problem = True, None
            self._on_news()
        except Exception as error:
            if (problem := explain(error)).reason == DISK_FULL:  # No fault of the Image's, and it may pass at once.
                self._show(Problem(DISK_FULL, problem.message, stalled=False))
                return _FULL_DISK_SECONDS
            self._fail(problem)
        return 0

    async def _add(self, template: Template) -> float | None:
        disk = self._folder / secrets.token_hex(8)
        if not self._room.lend(disk.name, template.shape, partial(self._yield, disk), self._stirred.set):
            self._show(Problem("NoRoom", "boxes and other spares have the node's budget", stalled=False))
            return None
        try:
            spare = await self._maker.make(self.kind, template, disk)
        except BaseException:
            self._room.repay(disk.name)
            disk.unlink(missing_ok=True)
            raise
        self.ready.append(spare)
        self._made += 1
        spare.vm.jail.on_end = partial(self._mourn, spare)
        if not spare.vm.alive:
            self._mourn(spare)
        elif not self._room.is_lent(disk.name):
            self._drop(spare, _YIELDED)
        elif len(self.ready) > self.count:
            self._drop(spare, _RETIRED)
        else:
            self._problem = None
            self._on_news()
        return 0

    def _rest_until(self) -> float:
        if len(self._failures) == FAILURES_AN_HOUR:
            return max(self._failures[0] + _HOUR, self._failures[-1] + _RETRY_SECONDS)
        return self._failures[-1] + _RETRY_SECONDS if self._failures else 0.0

    def _yield(self, disk: Path) -> None:
        """One that is still being made goes as soon as it is done."""
        if spare := next((each for each in self.ready if each.disk == disk), None):
            self._drop(spare, _YIELDED)

    def _mourn(self, spare: Spare) -> None:
        self._fail(Problem("SpareDied", f"a spare's VM ended unexpectedly {spare.vm.jail.last_words()}".strip()))
        self._drop(spare, None)

    def _fail(self, problem: Problem) -> None:
        logger.warning("Could not prepare the Image %s: %s", self._image.key, problem.message)
        _FAILED.inc()
        self._failures.append(time.monotonic())
        self._show(problem)

    def _drop(self, spare: Spare, outcome: Counter | None) -> None:
        if outcome:
            outcome.inc()
        spare.vm.jail.on_end = lambda: None
        self.ready.remove(spare)
        self._removals.add(removal := asyncio.create_task(spare.destroy()))
        removal.add_done_callback(self._removals.discard)
        self._room.repay(spare.disk.name)
        self._stirred.set()
        self._on_news()

    async def _await_removals(self) -> None:
        if self._removals:
            await asyncio.wait(self._removals)

    def _show(self, problem: Problem | None) -> None:
        before, self._problem = self.report(), problem
        if self.report() != before:
            self._on_news()
