import secrets
from importlib.metadata import version
from pathlib import Path

import boxlite
from boxlite.errors import EngineError

from benchmarks.contenders import CPUS, MEMORY_MIB, PUBLISHED, SERVER_PORT, Contender, PeerFailedError, unseen_layouts


class BoxLite(Contender[boxlite.SimpleBox]):
    name = "BoxLite"
    _runtime = None

    def version(self) -> str:
        return version("boxlite")

    async def start(self) -> None:
        self._runtime = boxlite.Boxlite(boxlite.Options(home_dir=str(self.folder)))

    async def create_and_run(self, name: str, command: list[str]) -> tuple[boxlite.SimpleBox, str]:
        box = await self._create(name)
        return box, await self.run(box, command)

    async def create_from_unseen(self, name: str, image: str, command: list[str]) -> tuple[boxlite.SimpleBox, str]:
        box = await self._create(name, unseen_layouts(self.layout)[image])
        return box, await self.run(box, command)

    async def create_published(self, name: str) -> tuple[boxlite.SimpleBox, tuple[str, int]]:
        return await self._create(name, ports=[(PUBLISHED[1], SERVER_PORT)]), PUBLISHED

    async def run(self, box: boxlite.SimpleBox, command: list[str]) -> str:
        return (await box.exec(*command)).stdout

    async def copy_in(self, box: boxlite.SimpleBox, source: Path, destination: str) -> None:
        await box.copy_in(str(source), destination)

    async def copy_out(self, box: boxlite.SimpleBox, source: str, destination: Path) -> None:
        await box.copy_out(source, str(destination))

    async def remove(self, box: boxlite.SimpleBox) -> None:
        await box.__aexit__(None, None, None)

    async def stop(self) -> None:
        if self._runtime:
            await self._runtime.shutdown()

    async def _create(self, name: str, layout: Path | None = None, **options: object) -> boxlite.SimpleBox:
        box = boxlite.SimpleBox(
            rootfs_path=str(layout or self.layout),
            cpus=CPUS,
            memory_mib=MEMORY_MIB,
            name=f"{name}-{secrets.token_hex(2)}",  # A failed try may have kept its name.
            runtime=self._runtime,
            **options,
        )
        try:
            await box.start()
        except EngineError as error:
            raise PeerFailedError(str(error)) from None
        return box
