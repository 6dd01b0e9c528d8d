"""Commands and files in one running box. Every result is checked, outside the timed part."""

import base64
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.contenders import Contender
from benchmarks.timing import expect, timed

ROUND_TRIPS, WARM_UP_ROUND_TRIPS = 50, 5
BULK_ROUNDS = 5
BULK_BYTES = 8_000_000


async def measure_traffic(contender: Contender[Any], box: Any) -> dict[str, list[float]]:
    trips = [(await timed(contender.run(box, ["/bin/true"])))[0] for _ in range(WARM_UP_ROUND_TRIPS + ROUND_TRIPS)]
    bulk = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1 + BULK_ROUNDS):
            # Text, since BoxLite gives output in no other form. Each round has new content, so no cache can help.
            content = base64.encodebytes(os.urandom(BULK_BYTES))[:BULK_BYTES]
            source, copy, inside = Path(folder, "source"), Path(folder, f"copy-{number}"), f"/root/bulk-{number}"
            source.write_bytes(content)
            bulk["8 MB file in, ms"].append((await timed(contender.copy_in(box, source, inside)))[0])
            bulk["8 MB file out, ms"].append((await timed(contender.copy_out(box, inside, copy)))[0])
            milliseconds, output = await timed(contender.run(box, ["/bin/cat", inside]))
            bulk["8 MB of stdout, ms"].append(milliseconds)
            expect(copy.read_bytes(), content, f"{contender.name}'s copy")
            expect(output.encode(), content, f"{contender.name}'s output")
    warm = {row: samples[1:] for row, samples in bulk.items()}
    return {"Command round trip, ms": trips[WARM_UP_ROUND_TRIPS:], **warm}
