"""When a box ends, and how it starts over."""

from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.resource import Model
from boxwright.crds.units import Duration, int_or_string
from boxwright.crds.workload import NumberOrText

EXPIRED = "Expired"  # The reason on the Ready condition.

Token = Annotated[str, NumberOrText, int_or_string(256)]


class Lifecycle(Model):
    ttl: Duration | None = Field(
        None, description="How long the box may run, counted from its start. It can be changed or removed meanwhile."
    )
    on_expiry: Literal["Stop", "Delete"] = Field("Stop", description="What happens when the `ttl` has run out.")
    remove_on_stop: bool = Field(False, description="Delete the box once it has stopped, by request or by expiry.")


class Reset(Model):
    token: Token = Field(description="A new value discards the box's disk, and starts it from its image again.")
    pull: bool = Field(False, description="Also move to whatever the image's tag, or the `imageRef`, names by then.")


class ResetStatus(Model):
    token: str | None = Field(None, description="The last `spec.reset.token` that was accepted.")
    error: str | None = Field(None, description="Why a newer one has not been.")
