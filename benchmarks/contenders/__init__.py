"""One adapter a product. All get the same image and size, and otherwise keep their defaults."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Generic, TypeVar

CPUS = 1
MEMORY_MIB = 512
# Each product gets the image from a folder. No registry has this name.
IMAGE = "boxwright.local/bench"
SERVER_PORT = 8000
PUBLISHED = ("127.0.0.1", 18000)  # Free, since the benchmark has a network to itself.

Box = TypeVar("Box")
Create = Callable[[str, list[str]], Awaitable[tuple[Box, str]]]


def unseen_layouts(layout: Path) -> dict[str, Path]:
    """By image name. They lie beside the usual one, and each is for one first box."""
    return {f"{IMAGE}-{folder.name}": folder for folder in sorted(layout.parent.glob("unseen-*"))}


class PeerFailedError(Exception):
    """A peer could not do what a row asks, and gets no figure in it."""


class Contender(ABC, Generic[Box]):
    name: str
    is_peer = True  # So its failures cost it a figure, and do not end the run.
    can_fork = False

    def __init__(self, folder: Path, layout: Path) -> None:
        """It keeps its state in `folder`, and loads the image from the OCI layout `layout`."""
        self.folder = folder
        self.layout = layout

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    async def create_and_run(self, name: str, command: list[str]) -> tuple[Box, str]:
        """Create a box, and return it with its first command's output as soon as that has finished."""

    @abstractmethod
    async def create_from_unseen(self, name: str, image: str, command: list[str]) -> tuple[Box, str]:
        """The same, from one of the `unseen_layouts`, with whatever the product must do to take it in."""

    async def create_many(self, commands: dict[str, list[str]], at_once: int) -> list[tuple[Box, str] | BaseException]:
        """Each `create_and_run`, that many at a time."""
        slots = asyncio.Semaphore(at_once)

        async def create(name: str, command: list[str]) -> tuple[Box, str]:
            async with slots:
                return await self.create_beside_others(name, command)

        return await asyncio.gather(*(create(*each) for each in commands.items()), return_exceptions=True)

    async def create_beside_others(self, name: str, command: list[str]) -> tuple[Box, str]:
        """A `create_and_run` that does not block the event loop."""
        return await self.create_and_run(name, command)

    @abstractmethod
    async def create_published(self, name: str) -> tuple[Box, tuple[str, int]]:
        """Create a box, and return it with the address on the host that leads to its SERVER_PORT."""

    def other_ways_to_create(self) -> dict[str, Create[Box]]:
        """Like `create_and_run`, by the name of a row that no other product has."""
        return {}

    async def await_spare(self) -> None:
        """Return once the next create will find a warm spare. A product that has none starts its boxes as usual."""
        return

    async def drop_spares(self) -> None:
        """Also fails if a create since the first `await_spare` took none."""
        return

    async def fork(self, box: Box, names: list[str]) -> list[Box]:
        """Live copies, by the product's quickest way to that many. Only if it `can_fork`."""
        raise NotImplementedError

    @abstractmethod
    async def run(self, box: Box, command: list[str]) -> str:
        """The command's whole standard output."""

    @abstractmethod
    async def copy_in(self, box: Box, source: Path, destination: str) -> None: ...

    @abstractmethod
    async def copy_out(self, box: Box, source: str, destination: Path) -> None: ...

    @abstractmethod
    async def remove(self, box: Box) -> None:
        """Return when the box is gone."""

    @abstractmethod
    async def stop(self) -> None:
        """Leave no process behind, also after a start that failed."""
