"""What the node knows of the processes in a VM. It is kept in a box's record, and travels with saved memory."""

from datetime import datetime
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from boxwright.crds.box import BoxSpec
from boxwright.node.images import ImageConfig
from boxwright.node.network import GuestNetwork
from boxwright.node.vmm.choice import Name
from boxwright.node.volumes.attachment import Attachment


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Run(BaseModel):
    """The time from a start to a stop. A pause takes it from one VM to the next."""

    jail: int
    boot_id: str
    vmm: Name
    vmm_label: str
    started_at: datetime
    spec: BoxSpec  # As at the start, without the files and execs, whose edits apply at once.
    image: ImageConfig
    is_from_stem: bool = False  # Its image is then a disk, however small.
    volumes: list[Attachment] = []
    network: GuestNetwork = GuestNetwork({}, "")  # What the guest has been told.
    restored: bool = False  # The guest has yet to be told that it is in a new VM,
    copied: bool = False  # or that it is now another box.
    files_generation: int | None = None
    replaces_main: bool = False
    main_started: bool = False
    main_finished: bool = False
    main_stderr: str = ""
    ready: bool = False
    not_ready: str = ""  # What the readiness check last found.
    stopping: bool = False  # The guest may have shut down, so there is no way back.
    halted_by: str | None = None  # The exec whose failure keeps later ones from running.
