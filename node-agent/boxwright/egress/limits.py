"""What one box may use of its worker, and the count of what it was refused."""

import time
from collections import Counter

from boxwright.egress.messages import MOST_REFUSALS, Protocol, Reason, Refusal
from boxwright.egress.policy import RefusedError


class Rate:
    """A token bucket that holds one second's worth."""

    def __init__(self, per_second: int) -> None:
        self.per_second = per_second
        self._tokens = float(per_second)
        self._counted_at = time.monotonic()

    def spend(self, tokens: int = 1) -> None:
        now = time.monotonic()
        self._tokens = min(self.per_second, self._tokens + (now - self._counted_at) * self.per_second)
        self._counted_at = now
        if self._tokens < tokens:
            raise RefusedError("RateLimited")
        self._tokens -= tokens


class Refusals:
    def __init__(self) -> None:
        self._counts: Counter[tuple[Reason, Protocol, str]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, reason: Reason, protocol: Protocol, target: object) -> None:
        key = reason, protocol, str(target)[:300]
        if len(self._counts) >= MOST_REFUSALS and key not in self._counts:
            key = reason, protocol, ""
        self._counts[key] += 1

    def drain(self) -> list[Refusal]:
        counts, self._counts = self._counts, Counter()
        return [
            Refusal(reason=reason, protocol=protocol, target=target, count=count)
            for (reason, protocol, target), count in counts.most_common()
        ]
