"""What a user asks of a Box."""

from typing import Annotated, Literal, Self

from pydantic import Field

from boxwright.crds.core import Taint, TaintEffect
from boxwright.crds.lifecycle import Lifecycle, Reset, Token
from boxwright.crds.mounts import VolumeMounts
from boxwright.crds.network import BoxSecrets, NetworkSpec
from boxwright.crds.origin import ForkRef, Inheritance
from boxwright.crds.resource import Model, NameRef
from boxwright.crds.schema import KeyedBy, Rule, immutable
from boxwright.crds.shape import SIZES, Resources, Shape, Size, raised
from boxwright.crds.ssh import SshSpec
from boxwright.crds.units import format_quantity
from boxwright.crds.workload import AbsolutePath, Command, Env, Exec, File, Readiness, Security, User

DEFAULT_PRESET = "base"
MAIN_PROCESS_FIELDS = ("command", "args", "stdin", "tty", "restart_policy", "readiness")

ImageReference = Annotated[
    str,
    Field(max_length=512),
    Rule(
        "self.matches('^[^[:space:]]+$') && !self.contains('://')",
        "write an image such as python:3.12-slim or registry.example.com/team/app:1, with no scheme or space",
    ),
]


class Toleration(Model):
    rules = (
        Rule("has(self.key) || self.operator == 'Exists'", "a toleration with no key needs operator: Exists"),
        Rule("!has(self.value) || self.operator == 'Equal'", "operator: Exists takes no value"),
    )

    key: str | None = Field(None, max_length=317, description="The taint's key. With none, every key matches.")
    operator: Literal["Equal", "Exists"] = Field("Equal", description="Whether the taint's value must match too.")
    value: str | None = Field(None, max_length=63, description="The taint's value.")
    effect: TaintEffect | None = Field(None, description="The taint's effect. With none, every effect matches.")

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in (None, taint.effect)
            and (not self.key or self.key == taint.key)
            and (self.operator == "Exists" or (self.value or "") == taint.value)
        )


def _disk_of(spec: str) -> str:
    """CEL for the disk that a spec asks for, outright or through its size."""
    by_size = {size: format_quantity(shape.disk) for size, shape in SIZES.items()}
    disk = f"{spec}.resources.disk"
    return f"(has({spec}.resources) && has({disk}) ? quantity(string({disk})) : quantity({by_size}[{spec}.size]))"


_FIXED_IMAGE = "the image of a box cannot change, since its disk builds on it; create another box"
_SOURCES = ("image", "imageRef", "snapshotRef", "forkRef")
_INHERITED = {
    "size",
    "resources",
    *MAIN_PROCESS_FIELDS,
    "working_dir",
    "user",
    "env",
    "image_env",
    "security",
    "network",
    "secrets",
    "volumes",
    "node_selector",
    "tolerations",
}
_FILLED_IN = ("size", "restart_policy", "image_env")  # By the API server, so their defaults count as not set.


class BoxSpec(Model):
    rules = (
        Rule(
            " + ".join(f"(has(self.{source}) ? 1 : 0)" for source in _SOURCES) + " <= 1",
            f"set only one of {', '.join(_SOURCES)}",
        ),
        *(immutable(source, _FIXED_IMAGE) for source in _SOURCES),
        Rule(
            "!(has(self.reset) && self.reset.pull && (has(self.snapshotRef) || has(self.forkRef)))",
            "a copy of another box names no image to pull",
            ".reset.pull",
        ),
        Rule(
            f"!{_disk_of('self')}.isLessThan({_disk_of('oldSelf')})",
            "the disk cannot shrink; to choose a smaller size, set resources.disk to the present disk",
            ".resources.disk",
        ),
        Rule(
            "!has(oldSelf.execs) || oldSelf.execs.all(i, old, has(self.execs) && i < size(self.execs) "
            "&& self.execs[i] == old)",
            "each entry runs once and cannot be changed, moved or removed; append one with a new name",
            ".execs",
        ),
        Rule(
            "!has(self.files) || self.files.map(file, has(file.content) ? size(file.content) : 0).sum() <= 524288",
            "may hold 512Ki characters of content in all; put more in a ConfigMap or in the image",
            ".files",
        ),
    )

    image: ImageReference | None = Field(
        None, description="An OCI or Docker image. With no source at all, the box runs the preset `base`."
    )
    image_ref: NameRef | None = Field(None, description="An Image in this namespace, or else a preset of that name.")
    snapshot_ref: NameRef | None = Field(
        None, description="A Snapshot to start from. Settings that are not given here are those of its box."
    )
    fork_ref: ForkRef | None = Field(
        None, description="A Box to start as a live copy of. Settings that are not given here are that box's."
    )
    size: Size = Field(
        "small",
        description="`small` is 1 CPU, 512Mi of memory and 4Gi of disk; `medium` 2, 2Gi and 16Gi; "
        "`large` 4, 8Gi and 64Gi.",
    )
    resources: Resources = Field(default_factory=Resources, description="Overrides parts of the size.")
    command: Command | None = Field(
        None, description="The main process. Unless set it is the image's; `[]` is none. Its end does not stop the box."
    )
    args: Command | None = Field(None, description="What follows `command`, or else the image's entrypoint.")
    stdin: bool | None = Field(None, description="Hold the main process's input open, for clients to write to.")
    tty: bool | None = Field(None, description="Run the main process on a terminal.")
    restart_policy: Literal["Never", "OnFailure", "Always"] = Field(
        "Never", description="When the main process is started again."
    )
    readiness: Readiness | None = Field(None, description="A check that must pass before the box is Ready.")
    working_dir: AbsolutePath | None = Field(None, description="Where commands run, if not where the image says.")
    user: User | None = Field(
        None, description="Who runs commands, if not the image's user: `user` or `user:group`, by name or id."
    )
    env: Env = Field(default_factory=list, description="Environment variables. Of two with one name, the last wins.")
    image_env: bool = Field(True, description="Whether commands also get the image's environment variables.")
    files: Annotated[list[File], KeyedBy("path")] = Field(
        default_factory=list, max_length=256, description="Files written before any command runs."
    )
    execs: Annotated[list[Exec], KeyedBy("name")] = Field(
        default_factory=list,
        max_length=128,
        description="Commands that each run once, in order. More may be appended later.",
    )
    security: Security = Field(default_factory=Security, description="What the workload may do inside its VM.")
    network: NetworkSpec = Field(default_factory=NetworkSpec, description="What the box may reach, and be reached by.")
    secrets: BoxSecrets = Field(
        default_factory=list, description="Credentials that the box can use over HTTPS but never see."
    )
    volumes: VolumeMounts = Field(default_factory=list, description="Volumes to mount.")
    ssh: SshSpec | None = Field(None, description="Who may log in over SSH, besides those who have `boxes/exec`.")
    state: Literal["Running", "Paused", "Stopped"] = Field(
        "Running",
        description="A stopped box keeps its disk, and a paused one its processes too. "
        "Both give back their CPUs and memory.",
    )
    lifecycle: Lifecycle = Field(default_factory=Lifecycle, description="When the box ends by itself.")
    restart_token: Token | None = Field(None, description="Any change restarts the box on its disk, even if expired.")
    reload_token: Token | None = Field(
        None, description="Any change writes all of `files` again and restarts the main process, in the running VM."
    )
    reset: Reset | None = Field(
        None, description="Starts the box over from its image or a Snapshot. Its `execs` do not run again."
    )
    node_selector: dict[str, Annotated[str, Field(max_length=63)]] = Field(
        default_factory=dict, max_length=64, description="Labels that a node must have to be given this box."
    )
    tolerations: list[Toleration] = Field(
        default_factory=list, max_length=64, description="Taints that do not keep this box off a node."
    )

    @property
    def shape(self) -> Shape:
        return self.resources.over(SIZES[self.size])

    @property
    def adjusts_main(self) -> bool:
        """Whether the main process is more than a plain `command`, and so cannot be one that was started ahead."""
        return self.args is not None or bool(self.stdin or self.tty)

    @property
    def image_name(self) -> str | None:
        """The Image or preset that the box runs, or None if it has another source."""
        if self.image is not None or self.snapshot_ref or self.fork_ref:
            return None
        return self.image_ref.name if self.image_ref else DEFAULT_PRESET

    def at_least(self, least: Size | None) -> Self:
        size = raised(self.size, least)
        return self if size == self.size else self.replace(size=size)

    def inheritance(self) -> Inheritance:
        """What a copy of this box takes over."""
        return self.model_dump(mode="json", include=_INHERITED, exclude_defaults=True)

    def inheriting(self, inheritance: Inheritance) -> Self:
        """With the inherited value of each field that is not set. Variables, resources and `network` are merged."""
        base = BoxSpec.model_validate(inheritance)
        defaulted = {name for name in _FILLED_IN if getattr(self, name) == BoxSpec.model_fields[name].default}
        own = self.model_fields_set - defaulted
        changes = {name: getattr(base, name) for name in (base.model_fields_set & _INHERITED) - own}
        if "env" in own:
            changes["env"] = [*(variable for variable in base.env if variable not in self.env), *self.env]
        if "network" in own:  # Or closing the way in would open the way out.
            changes["network"] = base.network.replace(
                **{way: getattr(self.network, way) for way in self.network.model_fields_set}
            )
        if "command" in own:  # The arguments were another program's.
            changes.pop("args", None)
        if "size" in own:
            changes.pop("resources", None)
        elif "resources" in own:
            changes["resources"] = base.resources.replace(**self.resources.model_dump(exclude_none=True))
        return self.replace(**changes)
