"""The Box resource, and the one place to import its parts from."""

from typing import Self

from pydantic import Field, model_validator

from boxwright.crds.box_spec import DEFAULT_PRESET, BoxSpec, ImageReference, Toleration
from boxwright.crds.box_status import (
    EXECS_FINISHED,
    OUTPUT_TAIL,
    RESTART_REQUIRED,
    BoxStatus,
    ExecState,
    ExecStatus,
    MainStatus,
    Phase,
    ResolvedImage,
)
from boxwright.crds.lifecycle import IDLE
from boxwright.crds.resource import GROUP, Column, Resource, Rule
from boxwright.crds.shape import Resources, Shape
from boxwright.crds.storage import MOVING, NODE_LOST
from boxwright.crds.workload import Capabilities, EnvVar, Exec, File, Readiness, Security

__all__ = [
    "DEFAULT_PRESET",
    "EXECS_FINISHED",
    "NODE_FINALIZER",
    "OUTPUT_TAIL",
    "RESTART_REQUIRED",
    "Box",
    "BoxSpec",
    "BoxStatus",
    "Capabilities",
    "EnvVar",
    "Exec",
    "ExecState",
    "ExecStatus",
    "File",
    "ImageReference",
    "MainStatus",
    "Phase",
    "Readiness",
    "ResolvedImage",
    "Resources",
    "Security",
    "Shape",
    "Toleration",
]

NODE_FINALIZER = f"{GROUP}/node"


class Box(Resource):
    """A Box is a microVM that runs an OCI image, with files to write and commands to run in it."""

    kind = "Box"
    plural = "boxes"
    rules = (
        Rule(
            "!self.metadata.name.matches('^[0-7][0-9a-hjkmnp-tv-z]{25}$')",
            "a name cannot have the form of a box's id, since it would take that box's requests",
        ),
    )
    selectable = (".status.nodeName", ".status.id")
    columns = (
        Column("Phase", ".status.phase"),
        Column("Reason", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Node", ".status.nodeName"),
        Column("Image", ".status.image.reference", wide=True),
        Column("Stored", ".status.storage.place", wide=True),
        Column("ID", ".status.id", wide=True),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    )

    spec: BoxSpec = Field(default_factory=BoxSpec, description="What the box should be. It may be empty.")
    status: BoxStatus = Field(default_factory=BoxStatus, description="What the box is.")

    @model_validator(mode="after")
    def _inherit(self) -> Self:
        """Here, so that no reader can miss an inherited setting, such as a closed network."""
        if self.status.origin:
            self.__dict__["spec"] = self.spec.inheriting(self.status.origin.inherited)
        if self.status.image:
            self.__dict__["spec"] = self.spec.at_least(self.status.image.min_size)
        start = self.status.image and self.status.image.start
        if start and self.spec.command is None and self.spec.args is None:
            self.__dict__["spec"] = self.spec.replace(
                command=start.command, readiness=self.spec.readiness or start.readiness
            )
        return self

    @property
    def is_dozing(self) -> bool:
        """Whether it is paused, and any request would wake it."""
        return self.status.phase == "Paused" and self.status.reason == IDLE

    @property
    def moves(self) -> int:
        return self.status.move.count if self.status.move else 0

    @property
    def is_leaving(self) -> bool:
        return self.status.move is not None and self.status.move.leaving

    @property
    def is_moving(self) -> bool:
        return self.is_leaving or self.status.reason == MOVING

    @property
    def is_lost(self) -> bool:
        return self.status.reason == NODE_LOST

    @property
    def awaits_reset(self) -> bool:
        """Whether the operator has yet to accept `spec.reset`."""
        return self.spec.reset is not None and self.spec.reset.token != self.accepted_reset

    @property
    def wants_accepted_reset(self) -> bool:
        """Whether the reset that was accepted last has been neither removed nor replaced."""
        return self.spec.reset is not None and not self.awaits_reset

    @property
    def accepted_reset(self) -> str | None:
        return self.status.reset.token if self.status.reset else None
