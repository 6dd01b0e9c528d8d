"""Writes one box's status and Events, and as few of them as will do."""

import asyncio
import logging
from collections.abc import Callable
from typing import NoReturn

from boxwright.aio.waiting import wait_for_event
from boxwright.crds.box import EXECS_FINISHED, NODE_FINALIZER, Box, BoxStatus
from boxwright.crds.resource import READY, RECONCILING, STALLED
from boxwright.crds.storage import NODE_BACK, NODE_LOST
from boxwright.kube import Cluster, Events, KubeError

_MANAGER = "boxwright-node"
# A state that is about to pass is held back this long, in case the next can be written in its place.
_HOLD_WHILE_STARTING = 1.0
_HOLD_WHILE_EXECS_RUN = 0.25
_HOLD_ONCE_TOLD = 0.25  # Its maker knows already, and has a first command to run.
# Out of the way of the box's first command. A box that is deleted sooner is cleaned up all the same.
_HOLD_FINALIZER = 0.5
# What nobody waits for is held back further while the node starts boxes, which need the CPU and the API server.
_HOLD_WHILE_BUSY, _STEP_PATIENCE, _FINALIZER_PATIENCE = 1.0, 5.0, 30.0
_LONGEST_RETRY = 10.0

logger = logging.getLogger(__name__)


class Reporter:
    def __init__(self, cluster: Cluster, events: Events, box: Box, is_busy: Callable[[], bool]) -> None:
        self.box = box  # The newest that we have seen, whose resourceVersion a write needs.
        self.wanted = self._written = _ours(box.status)
        self._cluster = cluster
        self._events = events
        self._is_busy = is_busy
        # An earlier agent may have ended between its first report and the finalizer.
        self._due = asyncio.get_running_loop().time() if box.status.started_at else None
        self._changed = asyncio.Event()
        self._askers: set[asyncio.Future[BoxStatus]] = set()

    def see(self, box: Box) -> None:
        # A watch can trail the answers to our own writes.
        if int(box.metadata.resource_version) > int(self.box.metadata.resource_version):
            self.box = box
            if box.status.reason == NODE_BACK:
                self._written = _ours(box.status)
                if self.wanted.reason not in (NODE_LOST, NODE_BACK, None):  # Otherwise a first report is to come.
                    self._due = asyncio.get_running_loop().time()
                    self._changed.set()

    async def verdict(self) -> BoxStatus:
        """The status as soon as it is Ready or Stalled, ahead of its write."""
        if _is_verdict(self.wanted):
            return self.wanted
        answer: asyncio.Future[BoxStatus] = asyncio.get_running_loop().create_future()
        self._askers.add(answer)
        try:
            return await answer
        finally:
            self._askers.discard(answer)

    def report(self, status: BoxStatus) -> None:
        if status == self.wanted:
            return
        hold = 0.0
        if status.holds(RECONCILING):
            hold = _HOLD_WHILE_STARTING
        elif status.phase == "Running" and not status.holds(EXECS_FINISHED):
            hold = _HOLD_WHILE_EXECS_RUN
        if self._askers and status.holds(READY):
            hold = max(hold, _HOLD_ONCE_TOLD)
        while self._askers and _is_verdict(status):
            if not (answer := self._askers.pop()).done():
                answer.set_result(status)
        due = asyncio.get_running_loop().time() + hold
        self.wanted, self._due = status, min(due, self._due or due)
        self._changed.set()

    async def run(self) -> NoReturn:
        loop, retry = asyncio.get_running_loop(), 0.1
        while True:
            self._changed.clear()
            if self._due is None or self._due > loop.time():
                await wait_for_event(self._changed, self._due and self._due - loop.time())
                continue
            if self._is_busy() and loop.time() < self._due + self._patience():
                await wait_for_event(self._changed, _HOLD_WHILE_BUSY)
                continue
            self._due = None
            try:
                await self._write(self.wanted)
                retry = 0.1
            except KubeError as error:
                logger.warning("Will write the status of %s again in %.1f s: %s", self.box.key, retry, error)
                self._due, retry = loop.time() + retry, min(retry * 2, _LONGEST_RETRY)

    def _patience(self) -> float:
        """How long what is due can wait for a busy node. A bare `Starting` says no more than the placement did."""
        if self.wanted == self._written or (self.wanted.phase, self.wanted.reason) == ("Pending", "Starting"):
            return _FINALIZER_PATIENCE
        return _STEP_PATIENCE if self.wanted.phase == "Pending" and self.wanted.holds(RECONCILING) else 0

    async def _write(self, status: BoxStatus) -> None:
        lacks_finalizer = NODE_FINALIZER not in self.box.metadata.finalizers
        if status != self._written:
            self.see(await self._cluster.apply_status(self.box, status, manager=_MANAGER) or self.box)
            self._announce(self._written, status)
            self._written = status
            if lacks_finalizer and self._due is None:
                self._due = asyncio.get_running_loop().time() + _HOLD_FINALIZER
        elif lacks_finalizer:
            self.see(await self._cluster.add_finalizer(self.box, NODE_FINALIZER) or self.box)

    def _announce(self, before: BoxStatus, status: BoxStatus) -> None:
        old, new = before.condition(READY), status.condition(READY)
        if new and (not old or old.reason != new.reason or before.started_at != status.started_at):
            post = self._events.warning if status.holds(STALLED) else self._events.normal
            post(self.box, new.reason, new.message or f"{new.reason} on {self.box.status.node_name}")


def _is_verdict(status: BoxStatus) -> bool:
    return status.holds(READY) or status.holds(STALLED)


def _ours(status: BoxStatus) -> BoxStatus:
    others = ("id", "node_name", "image", "origin", "reset", "claim", "allowance", "storage", "move")
    return status.replace(**dict.fromkeys(others))
