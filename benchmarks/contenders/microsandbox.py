import os
import shutil
from importlib.metadata import version

from microsandbox import Image, PullPolicy, Sandbox

from benchmarks.contenders import CPUS, IMAGE, MEMORY_MIB, Contender


class Microsandbox(Contender[Sandbox]):
    name = "microsandbox"

    def version(self) -> str:
        return version("microsandbox")

    async def start(self) -> None:
        os.environ["MSB_HOME"] = str(self.folder)
        await Image.load(shutil.make_archive(str(self.folder / "image"), "tar", self.layout), tag=IMAGE)

    async def create_and_run(self, name: str, command: list[str]) -> tuple[Sandbox, str]:
        box = await Sandbox.create(name, image=IMAGE, cpus=CPUS, memory=MEMORY_MIB, pull_policy=PullPolicy.NEVER)
        return box, (await box.exec(command[0], command[1:])).stdout_text

    async def remove(self, box: Sandbox) -> None:
        name = await box.name
        await box.stop()
        await Sandbox.remove(name)

    async def stop(self) -> None:
        """It has no daemon, and its VMs end with this process."""
