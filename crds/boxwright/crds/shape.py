"""How big a box is."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from boxwright.crds.resource import Model
from boxwright.crds.units import GIB, MIB, Quantity, at_least

Size = Literal["small", "medium", "large"]


@dataclass(frozen=True)
class Shape:
    """Counts and bytes."""

    cpus: int
    memory: int
    disk: int
    pids: int = 1024


SIZES: dict[Size, Shape] = {
    "small": Shape(1, 512 * MIB, 4 * GIB),
    "medium": Shape(2, 2 * GIB, 16 * GIB),
    "large": Shape(4, 8 * GIB, 64 * GIB),
}


def raised(size: Size, least: Size | None) -> Size:
    return max(size, least or size, key=list(SIZES).index)


class Resources(Model):
    cpus: int | None = Field(None, ge=1, le=128, description="Virtual CPUs, a whole number.")
    memory: Annotated[Quantity, at_least("128Mi")] | None = Field(
        None, description="RAM, such as `512Mi` or `2G`. At least 128Mi; rounded up to a multiple of 2Mi."
    )
    disk: Annotated[Quantity, at_least("64Mi")] | None = Field(
        None, description="Room for what the box writes, on top of its image. At least 64Mi. It can grow, not shrink."
    )
    pids: int | None = Field(
        None, ge=8, le=4_194_304, description="The most processes and threads at one time. 1024 unless set."
    )

    def over(self, base: Shape) -> Shape:
        return Shape(
            cpus=self.cpus or base.cpus,
            memory=_round_up(self.memory or base.memory, 2 * MIB),
            disk=_round_up(self.disk or base.disk, MIB),
            pids=self.pids or base.pids,
        )


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
