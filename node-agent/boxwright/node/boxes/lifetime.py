"""When a box is to run, pause or stop: by its spec, its ttl and its idleness."""

import math
import time
from typing import Literal

from boxwright.crds.box import BoxSpec
from boxwright.crds.resource import now
from boxwright.node.boxes.record import Halt, Record
from boxwright.node.boxes.session import Session

Goal = Literal["Running", "Paused", "Stopped"]

_SOONEST_CHECK = 0.5


def asks_for_a_break(spec: BoxSpec, record: Record) -> bool:
    """Whether the spec stops or restarts the box, either of which also ends a halt."""
    last = record.halt or record.pause or (record.run.spec if record.run else None)
    return spec.state == "Stopped" or (last is not None and last.restart_token != spec.restart_token)


def apply_ttl(spec: BoxSpec, record: Record) -> None:
    if spec.lifecycle.renew_token != record.renew_token:
        record.renew_token = spec.lifecycle.renew_token
        if record.has_expired:
            record.halt = None
        record.lifetime_start = now() if record.run or record.pause or record.halt else None
    if not record.has_expired and (expiry := record.expiry(spec)) and expiry <= now():
        message = f"{record.halt.message}, and its ttl has run out" if record.halt else "its ttl has run out"
        record.halt = Halt(reason="Expired", message=message, restart_token=spec.restart_token)


def goal(spec: BoxSpec, record: Record) -> Goal:
    if not record.halt:
        return spec.state
    return "Paused" if record.has_expired and spec.lifecycle.on_expiry == "Pause" else "Stopped"


class Idleness:
    """The guest knows of its requests and its load. The node knows of a connection whose request is still to come."""

    def __init__(self) -> None:
        self._used_at = time.monotonic()

    def note_use(self) -> None:
        self._used_at = time.monotonic()

    def seconds_left(self, spec: BoxSpec) -> float:
        """At the least, until the next look is worth its while."""
        timeout = spec.lifecycle.idle_timeout
        return max(self._used_at + timeout - time.monotonic(), _SOONEST_CHECK) if timeout else math.inf

    async def has_lasted(self, spec: BoxSpec, session: Session) -> bool:
        timeout = spec.lifecycle.idle_timeout
        if not timeout or time.monotonic() < self._used_at + timeout:
            return False
        # A box that dozes is Ready, which would hide a failure or a check that has yet to pass.
        is_unready = session.run.halted_by or (session.run.spec.readiness and not session.run.ready)
        idle_seconds = 0.0 if is_unready else max(await session.idle_seconds(), 0.0)
        self._used_at = max(self._used_at, time.monotonic() - idle_seconds)
        return time.monotonic() >= self._used_at + timeout
