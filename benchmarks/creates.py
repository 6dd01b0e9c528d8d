"""Creates that find less made ready for them: many at once, and the first of an image."""

import asyncio
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.contenders import Contender, unseen_layouts
from benchmarks.timing import expect, timed, timed_until_it_works
from tests.support.images import Image, file, write_layout

BURST, BURST_ROUNDS = 20, 2
UNSEEN_IMAGES, UNSEEN_FILES, UNSEEN_FILE_BYTES = 4, 200, 20_000
RECOVERY_SECONDS = 30


def write_unseen_images(folder: Path, usual: Image) -> None:
    """Each is one layer, so that it shares none with another: the usual files, and 4 MB of its own."""
    for number in range(UNSEEN_IMAGES):
        own = [file(f"etc/data-{each}", os.urandom(UNSEEN_FILE_BYTES)) for each in range(UNSEEN_FILES)]
        write_layout(folder / f"unseen-{number}", replace(usual, layers=[[*usual.layers[0], *own]]))


async def measure_unseen(contender: Contender[Any], boxes: list[Any]) -> dict[str, list[float]]:
    samples = []
    for number, image in enumerate(unseen_layouts(contender.layout)):
        command = ["/bin/wc", "-c", "/etc/data-0"]
        await asyncio.sleep(RECOVERY_SECONDS)
        create = partial(contender.create_from_unseen, f"bench-new-{number}", image, command)
        milliseconds, (box, output) = await timed_until_it_works(create)
        expect(output, f"{UNSEEN_FILE_BYTES} /etc/data-0\n", f"{contender.name}'s first output")
        boxes.append(box)
        samples.append(milliseconds)
    await asyncio.sleep(RECOVERY_SECONDS)
    return {"First box of an unseen image, ms": samples}


async def measure_bursts(contender: Contender[Any], boxes: list[Any]) -> dict[str, list[float]]:
    """A round in which a create fails gives no figure, and in the next the contender gets only two at a time."""
    samples, at_once = [], BURST
    for number in range(BURST_ROUNDS):
        await asyncio.sleep(RECOVERY_SECONDS)
        names = [f"bench-burst-{number}-{each}" for each in range(BURST)]
        milliseconds, outcomes = await timed(
            contender.create_many({name: ["/bin/echo", name] for name in names}, at_once)
        )
        made = [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
        boxes += [box for box, _ in made]
        if len(made) == BURST:
            expect([output for _, output in made], [f"{name}\n" for name in names], f"{contender.name}'s outputs")
            samples.append(milliseconds)
        else:
            error = next(outcome for outcome in outcomes if isinstance(outcome, BaseException))
            print(f"  {BURST - len(made)} of {BURST} creates failed, in {milliseconds:.0f} ms: {error}", flush=True)
            at_once = 2
    return {f"{BURST} creates at once, until the last answers, ms": samples} if samples else {}
