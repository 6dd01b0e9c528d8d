"""Following the lives of a namespace's boxes."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Literal, NamedTuple

from boxwright.aio.waiting import wait_for_event
from boxwright.api.errors import ApiError, Reason
from boxwright.api.streams import KEEPALIVE_SECONDS
from boxwright.crds.box import Box
from boxwright.gateway.access.authorization import Right
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.directory import Directory

_BACKLOG = 10_000
_WORD = r"[-./\w]"
_TERM = re.compile(
    rf"\s*+(?:(?P<absent>!)\s*+)?(?P<key>{_WORD}++)\s*+"
    rf"(?:(?P<sign>==?|!=)\s*+(?P<value>{_WORD}*+)|(?P<word>in|notin)\s*+\((?P<values>[^()]*+)\))?\s*+(?:,|\Z)"
)

Selector = Callable[[Mapping[str, str]], bool]


class Event(NamedTuple):
    type: Literal["present", "synced", "created", "changed", "deleted"]
    box: Box | None = None


async def follow_boxes(
    directory: Directory, caller: Caller, namespace: str, labels: str, name: str | None
) -> AsyncGenerator[list[Event]]:
    """An empty list comes whenever a keepalive is due. A box that stops matching counts as deleted."""
    await caller.require(Right("watch", "boxes", namespace, name or ""))
    selects, news = parse_selector(labels), asyncio.Event()

    def matching(box: Box | None) -> Box | None:
        return box if box and name in (None, box.name) and selects(box.metadata.labels) else None

    def hear(before: Box | None, after: Box | None) -> None:
        before, after = matching(before), matching(after)
        if (before or after) and len(backlog) <= _BACKLOG:
            backlog.append(Event("changed" if before else "created", after) if after else Event("deleted", before))
            news.set()

    present = [Event("present", box) for box in directory.seen_in(namespace) if matching(box)]
    backlog: list[Event] = []
    with directory.listening(hear, to=namespace):
        yield [*present, Event("synced")]
        while True:
            await wait_for_event(news, KEEPALIVE_SECONDS)
            news.clear()
            if len(backlog) > _BACKLOG:
                raise ApiError(Reason.UNAVAILABLE, f"the reader fell more than {_BACKLOG} events behind")
            events, backlog = backlog, []
            yield events


def parse_selector(text: str) -> Selector:
    """Kubernetes' syntax. Each stream having a watch of its own on the API server would not scale."""
    terms: list[tuple[str, set[str] | None, bool]] = []
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term or (term["absent"] and (term["sign"] or term["word"])):
            raise ApiError(Reason.INVALID_ARGUMENT, f"the label selector is malformed at {text[position:][:40]!r}")
        listed = term["value"] if term["sign"] else term["values"]
        values = None if listed is None else {value.strip() for value in listed.split(",")}
        terms.append((term["key"], values, not term["absent"] and term["sign"] != "!=" and term["word"] != "notin"))
        position = term.end()
    return lambda labels: all(
        (key in labels and (values is None or labels[key] in values)) == wanted for key, values, wanted in terms
    )
