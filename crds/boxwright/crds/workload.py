"""The parts of a Box's spec that say what runs in it, and with which files and rights."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from boxwright.crds.resource import Model, ObjectName
from boxwright.crds.schema import Rule, exactly_one
from boxwright.crds.units import Duration, FileMode, int_or_string

# The kernel takes no NUL in an argument or a variable, and at most 128 KiB for each.
LONGEST_ARGUMENT = 128_000
Argument = Annotated[str, Field(max_length=LONGEST_ARGUMENT, pattern=r"^[^\x00]*$")]
Command = Annotated[list[Argument], Field(max_length=1024)]
AbsolutePath = Annotated[
    str,
    Field(max_length=1024, pattern=r"^[^\x00]*$"),
    Rule("self.startsWith('/')", "must be an absolute path, such as /app"),
]
NumberOrText = BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)
User = Annotated[
    str,
    NumberOrText,
    int_or_string(128),
    Rule(
        "string(self).matches('^[A-Za-z0-9_][A-Za-z0-9_.$@-]*(:[A-Za-z0-9_][A-Za-z0-9_.$@-]*)?$')",
        "write a user or user:group, by name or id, such as app or 1000:1000",
    ),
]

# fmt: off
Capability = Literal[
    "ALL", "AUDIT_CONTROL", "AUDIT_READ", "AUDIT_WRITE", "BLOCK_SUSPEND", "BPF", "CHECKPOINT_RESTORE", "CHOWN",
    "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "IPC_LOCK", "IPC_OWNER", "KILL", "LEASE", "LINUX_IMMUTABLE",
    "MAC_ADMIN", "MAC_OVERRIDE", "MKNOD", "NET_ADMIN", "NET_BIND_SERVICE", "NET_BROADCAST", "NET_RAW", "PERFMON",
    "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYSLOG", "SYS_ADMIN", "SYS_BOOT", "SYS_CHROOT", "SYS_MODULE", "SYS_NICE",
    "SYS_PACCT", "SYS_PTRACE", "SYS_RAWIO", "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG", "WAKE_ALARM",
]
# fmt: on


class KeyRef(Model):
    name: ObjectName = Field(description="The object's name, in the Box's namespace.")
    key: str = Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$", description="The key within it.")
    optional: bool = Field(False, description="Leave this out, rather than wait, if the object or key is missing.")


class FieldRef(Model):
    field_path: str = Field(
        max_length=400,
        pattern=r"^(metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])|(spec|status)\.nodeName|status\.id)$",
        description="One of `metadata.name`, `metadata.namespace`, `metadata.uid`, `metadata.labels['KEY']`, "
        "`metadata.annotations['KEY']`, `status.id` and `status.nodeName` (or `spec.nodeName`, as in a Pod).",
    )


class ValueFrom(Model):
    rules = (exactly_one("secretKeyRef", "configMapKeyRef", "fieldRef"),)

    secret_key_ref: KeyRef | None = Field(
        None, description='A key of a Secret, which must have the annotation `boxwright.dev/in-guest: "true"`.'
    )
    config_map_key_ref: KeyRef | None = Field(None, description="A key of a ConfigMap.")
    field_ref: FieldRef | None = Field(None, description="A field of this Box.")


class EnvVar(Model):
    rules = (Rule("!(has(self.value) && has(self.valueFrom))", "set value or valueFrom, not both"),)

    name: str = Field(max_length=256, pattern=r"^[^=\x00-\x20]+$", description="The variable's name.")
    value: Argument | None = Field(
        None, description="Its value, taken literally. Quote one that looks like a number or a boolean."
    )
    value_from: ValueFrom | None = Field(None, description="Where its value comes from instead.")


Env = Annotated[list[EnvVar], Field(max_length=256)]


class File(Model):
    rules = (exactly_one("content", "configMapKeyRef"),)

    path: Annotated[AbsolutePath, Rule("!self.endsWith('/')", "must name a file, not a folder")] = Field(
        description="Where the file goes. Missing folders are made."
    )
    content: str | None = Field(None, max_length=512 * 1024, description="The file's text.")
    config_map_key_ref: KeyRef | None = Field(None, description="A key of a ConfigMap, text or binary, instead.")
    mode: FileMode = Field("0644", validate_default=True, description='Permissions in octal, such as `"0755"`.')


class Exec(Model):
    name: str = Field(
        max_length=63, pattern=r"^[A-Za-z0-9][-._A-Za-z0-9]*$", description="Names the result in `status.execs`."
    )
    command: Command = Field(min_length=1, description="The program and its arguments. No shell is involved.")
    timeout: Duration | None = Field(
        None, description="Ends the command and all that it started after this long, such as `90s`. None unless set."
    )
    env: Env = Field(default_factory=list, description="Variables on top of the box's.")
    user: User | None = Field(None, description="Who runs it, if not the box's user.")
    working_dir: AbsolutePath | None = Field(None, description="Where it runs, if not in the box's `workingDir`.")
    fail_on_error: bool = Field(False, description="If it fails, skip the later entries and mark the box Stalled.")


class Readiness(Model):
    rules = (exactly_one("port", "command"),)

    port: int | None = Field(None, ge=1, le=65535, description="A TCP port in the box that must accept a connection.")
    command: Annotated[Command, Field(min_length=1)] | None = Field(
        None, description="A command that must exit with 0."
    )


class Capabilities(Model):
    add: list[Capability] = Field(default_factory=list, max_length=64, description="Capabilities to add.")
    drop: list[Capability] = Field(default_factory=list, max_length=64, description="Capabilities to take away.")


class Security(Model):
    privileged: bool = Field(False, description="Give the workload every capability, inside its own VM.")
    capabilities: Capabilities = Field(
        default_factory=Capabilities,
        description="Changes to the Linux capabilities that a container has by default, named without `CAP_`.",
    )
    no_new_privileges: bool = Field(False, description="Stop setuid programs, such as sudo, from gaining rights.")
    read_only_root_filesystem: bool = Field(False, description="Mount the root file system read-only.")
