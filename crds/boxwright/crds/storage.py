"""Where saved state is kept, and how a box gets from one node to another. docs/bucket.md has the protocol."""

from typing import Literal

from pydantic import Field

from boxwright.crds.compatibility import Platform
from boxwright.crds.resource import Model

# Reasons on a Box's Ready condition.
MOVING = "Moving"
NO_ROOM = "NoRoom"
FROZEN = "FrozenByFullDisk"
NODE_LOST = "NodeLost"
NODE_BACK = "NodeBack"  # The operator has overwritten the node's report, and asks for it again.


class Storage(Model):
    place: Literal["Node", "Uploading", "Bucket"] = Field(
        description="`Bucket` means that the bucket holds the present state. Otherwise it is bound to its node."
    )
    message: str | None = Field(None, description="Why it is bound to its node.")
    id: str | None = Field(None, pattern="^[0-9a-f]{32}$", description="Names its last upload.")
    architecture: str | None = Field(None, description="The CPU architecture of its image.")
    memory: Platform | None = Field(None, description="What its memory needs in order to run. Unset if it has none.")


class Move(Model):
    count: int = Field(0, description="How often the box has moved.")
    leaving: bool = Field(False, description="Whether its node has been asked to put it in the bucket.")
    reason: str | None = Field(None, description="Why it cannot leave a node that it should, in one word.")
    message: str | None = Field(None, description="The same, for people.")


def in_bucket(storage: Storage | None) -> Storage | None:
    return storage if storage and storage.place == "Bucket" else None
