import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from microsandbox import Image, PullPolicy, Sandbox
from microsandbox.errors import MicrosandboxError

from benchmarks.contenders import (
    CPUS,
    IMAGE,
    MEMORY_MIB,
    PUBLISHED,
    SERVER_PORT,
    Contender,
    PeerFailedError,
    unseen_layouts,
)

OPTIONS = {"image": IMAGE, "cpus": CPUS, "memory": MEMORY_MIB, "pull_policy": PullPolicy.NEVER}


class Microsandbox(Contender[Sandbox]):
    name = "microsandbox"
    can_fork = True

    def version(self) -> str:
        return version("microsandbox")

    async def start(self) -> None:
        os.environ["MSB_HOME"] = str(self.folder)
        await Image.load(shutil.make_archive(str(self.folder / "image"), "tar", self.layout), tag=IMAGE)
        # It takes no folder, and making the archive is not its work.
        self._archives = {
            image: shutil.make_archive(str(self.folder / layout.name), "tar", layout)
            for image, layout in unseen_layouts(self.layout).items()
        }

    async def create_and_run(self, name: str, command: list[str]) -> tuple[Sandbox, str]:
        box = await _create(name)
        return box, await self.run(box, command)

    async def create_from_unseen(self, name: str, image: str, command: list[str]) -> tuple[Sandbox, str]:
        await Image.load(self._archives[image], tag=image)
        box = await _create(name, image=image)
        return box, await self.run(box, command)

    async def create_published(self, name: str) -> tuple[Sandbox, tuple[str, int]]:
        return await _create(name, ports={PUBLISHED[1]: SERVER_PORT}), PUBLISHED

    async def fork(self, box: Sandbox, names: list[str]) -> list[Sandbox]:
        with _may_fail():
            if len(names) == 1:
                return [await box.fork(names[0])]
            outcomes = await box.fork_many(names)
        children = [outcome.sandbox for outcome in outcomes if outcome.sandbox]
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            for child in children:
                await self.remove(child)
            raise PeerFailedError(f"{len(errors)} of {len(names)} forks failed: {errors[0]}")
        return children

    async def run(self, box: Sandbox, command: list[str]) -> str:
        return (await box.exec(command[0], command[1:])).stdout_text

    async def copy_in(self, box: Sandbox, source: Path, destination: str) -> None:
        await box.fs.copy_from_host(str(source), destination)

    async def copy_out(self, box: Sandbox, source: str, destination: Path) -> None:
        await box.fs.copy_to_host(source, str(destination))

    async def remove(self, box: Sandbox) -> None:
        name = await box.name
        await box.stop()
        await Sandbox.remove(name)

    async def stop(self) -> None:
        """It has no daemon, and its VMs end with this process."""


@contextmanager
def _may_fail() -> Iterator[None]:
    """On a slow machine, a start fails now and then."""
    try:
        yield
    except MicrosandboxError as error:
        raise PeerFailedError(str(error)) from None


async def _create(name: str, **options: object) -> Sandbox:
    with _may_fail():
        return await Sandbox.create(
            f"{name}-{secrets.token_hex(2)}", **OPTIONS | options
        )  # A failed try may keep its name.
