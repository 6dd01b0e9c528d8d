"""Which nodes are lost."""

import asyncio
import time
from collections.abc import Callable

from boxwright.crds.resource import Key
from boxwright.operator.view import View


class LostNodes:
    """The grace counts from when we notice, and only while we hear of Leases, as we do of our own within `silence`.

    Otherwise an outage of the API server, or a stalled watch, would lose every node.
    """

    def __init__(self, view: View, grace_seconds: float, silence_seconds: float) -> None:
        self._view = view
        self._grace_seconds = grace_seconds
        self._silence_seconds = silence_seconds
        self._heard_at = self._hearing_since = time.monotonic()
        self._lost: set[str] = set()
        self._suspects: dict[str, asyncio.TimerHandle] = {}
        self._subscribers: list[Callable[[str], None]] = []
        view.leases.subscribe(lambda *_: self._hear())
        view.reports.subscribe(self._look)
        view.nodes.subscribe(lambda old, new: self._look(node.name) if (node := new or old) else None)

    def __contains__(self, node: str) -> bool:
        self._look(node)  # It may have gone before we started.
        return node in self._lost

    def subscribe(self, subscriber: Callable[[str], None]) -> None:
        """Calls `subscriber(node)` when a node is lost, or is back."""
        self._subscribers.append(subscriber)

    def is_up(self, node: str) -> bool:
        report = self._view.reports.get(node)
        return bool(report and not report.problem and self._view.nodes.get(Key("", node)))

    def _look(self, node: str) -> None:
        if not self.is_up(node):
            if node not in self._lost and node not in self._suspects:
                self._suspects[node] = asyncio.get_running_loop().call_later(self._grace_seconds, self._lose, node)
        elif suspect := self._suspects.pop(node, None):
            suspect.cancel()
        elif node in self._lost:
            self._lost.remove(node)
            self._tell(node)

    def _hear(self) -> None:
        if self._is_deaf():
            self._hearing_since = time.monotonic()
        self._heard_at = time.monotonic()

    def _is_deaf(self) -> bool:
        return time.monotonic() - self._heard_at > self._silence_seconds

    def _lose(self, node: str) -> None:
        left = (
            self._silence_seconds if self._is_deaf() else self._hearing_since + self._grace_seconds - time.monotonic()
        )
        if left > 0:
            self._suspects[node] = asyncio.get_running_loop().call_later(left, self._lose, node)
            return
        del self._suspects[node]
        self._lost.add(node)
        self._tell(node)

    def _tell(self, node: str) -> None:
        for subscriber in self._subscribers:
            subscriber(node)
