"""What a change to an object means to a receiver. No I/O happens here."""

import hashlib
import json
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from boxwright.crds.box import Box, BoxStatus
from boxwright.crds.lifecycle import EXPIRED
from boxwright.crds.resource import READY, STALLED, Resource, Status, now
from boxwright.crds.webhook import Webhook

_MOST_LABELS = 64  # With more, one tenant's queues could fill the operator's memory.
_ON_ENTERING = {"Paused": "paused", "Stopped": "stopped", "Failed": "failed"}


class Event(NamedTuple):
    id: str  # The same on every replica, so that a receiver can tell a repeat.
    type: str
    uid: str  # Of the object that it is about.
    body: bytes
    seen_at: float


def events_of(old: Resource | None, new: Resource | None) -> Iterator[Event]:
    if new is None:
        if old:
            yield _event(old, "deleted")
        return
    version = new.metadata.resource_version
    if old is None:
        yield _event(new, "created")
    if isinstance(new, Box):
        yield from _box_events(old.status if isinstance(old, Box) else BoxStatus(), new)
    for change, holds in (("ready", _is_ready), ("stalled", _is_stalled)):
        if holds(new) and not (old and holds(old)):
            yield _event(new, change, version)
    if isinstance(new, Box):
        yield from _exec_events(old.status if isinstance(old, Box) else BoxStatus(), new)


def trial_event(webhook: Webhook) -> Event:
    return _event(webhook, "test", str(webhook.metadata.generation), testToken=webhook.spec.test_token)


def _box_events(before: BoxStatus, box: Box) -> Iterator[Event]:
    after, version = box.status, box.metadata.resource_version
    has_run_anew = after.started_at != before.started_at  # A quick restart shows no phase between.
    if has_run_anew or (after.phase == "Running" and before.phase != "Running"):
        yield _event(box, "resumed" if before.phase == "Paused" and not has_run_anew else "started", version)
    if _reason(after) == EXPIRED != _reason(before):
        yield _event(box, "expired", version)
    if after.phase in _ON_ENTERING and (after.phase != before.phase or has_run_anew):
        yield _event(box, _ON_ENTERING[after.phase], version)


def _exec_events(before: BoxStatus, box: Box) -> Iterator[Event]:
    ended = {entry.name for entry in before.execs if entry.state != "Running"}
    for entry in box.status.execs:
        if entry.state != "Running" and entry.name not in ended:
            result = entry.model_dump(include={"name", "state", "exit_code", "signal", "timed_out"}, exclude_none=True)
            yield _event(box, "exec_finished", entry.name, exec=result)


def _status(obj: Resource) -> Status:
    status: Status = vars(obj)["status"]
    return status


def _is_ready(obj: Resource) -> bool:
    """A stopped box is Ready too, but whoever waits for `box.ready` wants to use it."""
    return _status(obj).holds(READY) and (not isinstance(obj, Box) or obj.status.phase == "Running")


def _is_stalled(obj: Resource) -> bool:
    return _status(obj).holds(STALLED)


def _reason(status: Status) -> str | None:
    ready = status.condition(READY)
    return ready.reason if ready else None


def _event(obj: Resource, change: str, occasion: str = "", **details: Any) -> Event:
    """It holds no message or output, which a guest could write to, and nothing of the spec."""
    type, labels = f"{obj.kind.lower()}.{change}", dict(sorted(obj.metadata.labels.items())[:_MOST_LABELS])
    data = {"kind": obj.kind, "namespace": obj.namespace, "name": obj.name, "uid": obj.uid, "labels": labels}
    if isinstance(obj, Box):
        details |= {"id": obj.status.id, "phase": obj.status.phase}
    body = {"type": type, "timestamp": now().isoformat(), "data": data | {"reason": _reason(_status(obj))} | details}
    id = "msg_" + hashlib.sha256(f"{obj.uid}/{type}/{occasion}".encode()).hexdigest()[:32]
    return Event(id, type, obj.uid, json.dumps(body).encode(), time.monotonic())
