"""When a box ends, and how it starts over."""

from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.resource import Model, NameRef
from boxwright.crds.schema import Rule
from boxwright.crds.units import Duration, int_or_string
from boxwright.crds.workload import NumberOrText

# Reasons on the Ready condition.
EXPIRED = "Expired"
IDLE = "Idle"  # Paused by its idleTimeout, so that any request wakes it.
VM_DIED = "VmDied"
MEMORY_NOT_RESTORABLE = "MemoryNotRestorable"

Token = Annotated[str, NumberOrText, int_or_string(256)]


class Lifecycle(Model):
    ttl: Duration | None = Field(
        None,
        description="How long the box may live, paused or not, counted from its start. "
        "It can be changed or removed meanwhile.",
    )
    renew_token: Token | None = Field(
        None, description="Any change counts the `ttl` afresh from then, and brings back a box that has expired."
    )
    on_expiry: Literal["Stop", "Pause", "Delete"] = Field(
        "Stop", description="What happens when the `ttl` has run out."
    )
    idle_timeout: Duration | None = Field(
        None, description="How long the box may go unused before it is paused. The next request wakes it."
    )
    remove_on_stop: bool = Field(False, description="Delete the box once it has stopped, by request or by expiry.")
    remove_after: Duration | None = Field(
        None, description="Delete the box once it has been stopped, dead, or paused for being idle, for this long."
    )


class Reset(Model):
    rules = (Rule("!(self.pull && has(self.snapshotRef))", "a snapshot brings its own image", ".pull"),)

    token: Token = Field(description="A new value discards the box's disk and processes, and starts it over.")
    snapshot_ref: NameRef | None = Field(None, description="Roll back to this Snapshot, and not to the bare image.")
    pull: bool = Field(False, description="Also move to whatever the image's tag, or the `imageRef`, names by then.")
