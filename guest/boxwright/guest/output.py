"""A process's recent output, read by offset. No I/O happens here."""

from bisect import bisect_right
from operator import itemgetter

from boxwright.protocol.frames import Kind
from boxwright.protocol.messages import TAIL_SIZE

CAPACITY = 4 << 20
FLOOR = 64 << 10  # What a live process may keep however tight the budget is.
_CHUNK_COST = 128  # Python's own bytes for each chunk, so that a flood of tiny writes is bounded too.
_SMALL_CHUNK = 4096
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Budget:
    """The memory that all logs share."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.logs: dict[OutputLog, None] = {}  # Those that hold anything, oldest first.

    def reclaim(self) -> None:
        for log in sorted(self.logs, key=lambda log: not log.closed):
            if self.used <= self.limit:
                return
            log.trim(max(log.cost - (self.used - self.limit), 0 if log.closed else FLOOR))


class OutputLog:
    """Both streams in the order they were read. Old bytes make way for new, unless a reader holds them."""

    def __init__(self, budget: Budget) -> None:
        self.start = 0
        self.end = 0
        self.cost = 0
        self.closed = False
        self.holds: dict[str, int] = {}
        self._budget = budget
        self._chunks: list[tuple[int, Kind, bytes]] = []
        self._tails = {Kind.STDOUT: b"", Kind.STDERR: b""}

    @property
    def full(self) -> bool:
        """Whether the writer must wait for a reader."""
        if not self.holds:
            return False
        first = self._index(min(self.holds.values()))
        held = self.end - max(self.start, min(self.holds.values())) + (len(self._chunks) - first - 1) * _CHUNK_COST
        return held >= (FLOOR if self._budget.used > self._budget.limit else CAPACITY)

    @property
    def truncated(self) -> bool:
        return self.end > sum(map(len, self._tails.values()))

    def append(self, kind: Kind, data: bytes) -> None:
        chunks = self._chunks
        if chunks and chunks[-1][1] is kind and len(chunks[-1][2]) + len(data) <= _SMALL_CHUNK:
            chunks[-1] = (chunks[-1][0], kind, chunks[-1][2] + data)
            self._charge(len(data))
        else:
            chunks.append((self.end, kind, data))
            self._charge(len(data) + _CHUNK_COST)
        self.end += len(data)
        self._tails[kind] = (self._tails[kind] + data[-TAIL_SIZE:])[-TAIL_SIZE:]
        if self.cost > CAPACITY:
            self.trim(CAPACITY)
        if self._budget.used > self._budget.limit:
            self._budget.reclaim()

    def read(self, offset: int, limit: int) -> list[tuple[Kind, bytes]]:
        """Whole chunks from `offset`, which is at least `start`, until `limit` bytes are reached."""
        found = []
        for index in range(self._index(offset), len(self._chunks)):
            position, kind, data = self._chunks[index]
            if position >= offset + limit:
                break
            if piece := data[max(offset - position, 0) :]:
                found.append((kind, piece))
        return found

    def tail(self, kind: Kind) -> str:
        data = self._tails[kind]
        if len(data) == TAIL_SIZE:  # The cut may have fallen inside a character.
            data = data[:3].lstrip(_CONTINUATION_BYTES) + data[3:]
        return data.decode(errors="replace")

    def trim(self, cost: int) -> None:
        """Drop the oldest chunks that no reader holds, until the log costs no more than this."""
        held_from = min(self.holds.values(), default=self.end)
        count = freed = 0
        for position, _, data in self._chunks:
            if self.cost - freed <= cost or position + len(data) > held_from:
                break
            count, freed, self.start = count + 1, freed + len(data) + _CHUNK_COST, position + len(data)
        del self._chunks[:count]
        self._charge(-freed)

    def _index(self, offset: int) -> int:
        return max(bisect_right(self._chunks, offset, key=itemgetter(0)) - 1, 0)

    def _charge(self, cost: int) -> None:
        self.cost += cost
        self._budget.used += cost
        if self.cost:
            self._budget.logs[self] = None
        else:
            self._budget.logs.pop(self, None)
