"""Work that is done again and again in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from boxwright.kube import KubeError

log = logging.getLogger(__name__)


async def repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> NoReturn:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except (KubeError, OSError) as error:
            log.warning("Will try again in %g s: %s", seconds, error)
