"""What is reported of a Box."""

import json
from datetime import datetime
from typing import Literal

from pydantic import Field, field_serializer

from boxwright.crds.origin import Identity, Origin
from boxwright.crds.quota import Allowance, Claim
from boxwright.crds.resource import Model, Status
from boxwright.crds.schema import Rule, set_once
from boxwright.crds.shape import Size
from boxwright.crds.storage import Move, Storage
from boxwright.crds.units import KIB
from boxwright.crds.warmth import Start

EXECS_FINISHED = "ExecsFinished"
RESTART_REQUIRED = "RestartRequired"

OUTPUT_TAIL = 4 * KIB  # of each stream of each exec
OUTPUT_BUDGET = 512 * KIB  # of all of them as stored; etcd takes 1.5 MiB for the whole Box
EARLIER_IMAGES = 3

Phase = Literal["Pending", "Running", "Paused", "Stopped", "Failed"]
ExecState = Literal["Running", "Finished", "Skipped", "Interrupted"]


class ResolvedImage(Model):
    reference: str = Field(description="The image as it was typed.")
    repository: str = Field(description="Its registry host and path, in full.")
    digest: str = Field(description="What the tag resolved to.")
    manifest_digest: str = Field(description="The manifest for the node's platform, which is what the node pulls.")
    start: Start | None = Field(None, description="The `spec.start` that its Image had then.")
    min_size: Size | None = Field(None, description="The `spec.minSize` that its Image had then.")


class ResetStatus(Model):
    token: str | None = Field(None, description="The last `spec.reset.token` that was accepted.")
    snapshot: Identity | None = Field(None, description="The Snapshot that it rolls back to.")
    error: str | None = Field(None, description="Why a newer one has not been.")
    earlier_images: list[ResolvedImage] = Field(
        default_factory=list,
        max_length=EARLIER_IMAGES,
        description="The last few that resets replaced, for the sake of one that is withdrawn.",
    )


class ProcessStatus(Model):
    exit_code: int | None = Field(None, description="The code that it exited with.")
    signal: str | None = Field(None, description="The signal that ended it, such as SIGKILL.")
    error: str | None = Field(None, description="Why it could not start, or why its end is unknown.")
    started_at: datetime | None = Field(None, description="When it started.")
    finished_at: datetime | None = Field(None, description="When it ended.")


class MainStatus(ProcessStatus):
    running: bool = Field(False, description="Whether it runs now.")
    restarts: int = Field(0, description="How often `restartPolicy` has started it again.")


class ExecStatus(ProcessStatus):
    name: str = Field(description="The entry of `spec.execs`.")
    state: ExecState = Field(
        description="Skipped follows a failure with `failOnError`. Interrupted means that the box stopped under it."
    )
    timed_out: bool = Field(False, description="Whether its timeout ended it.")
    stdout: str = Field("", description="The last 4 KiB of its standard output.")
    stderr: str = Field("", description="The last 4 KiB of its standard error.")
    truncated: bool = Field(False, description="Whether it wrote more than is shown.")


class EgressRefusal(Model):
    reason: str = Field(description="Why, such as NotAllowed or ClosedAddress.")
    protocol: str = Field(description="One of tcp, udp, dns and https.")
    target: str = Field(description="The name or address. Empty for the sum of those that did not fit.")
    count: int = Field(description="How often.")


class EgressStatus(Model):
    refused: int = Field(0, description="How many connections, datagrams and look-ups have been refused in all.")
    recent: list[EgressRefusal] = Field(default_factory=list, description="The last ten kinds of them, newest last.")


class BoxStatus(Status):
    # The broker trusts these, and the image, which an admission policy keeps nodes from changing.
    rules = (
        set_once("id"),
        Rule(
            "!has(oldSelf.nodeName) || has(self.nodeName) && (self.nodeName == oldSelf.nodeName "
            "|| has(oldSelf.storage) && oldSelf.storage.place == 'Bucket' "
            "&& has(self.move) && self.move.count > (has(oldSelf.move) ? oldSelf.move.count : 0))",
            "cannot change once it is set, except in a move of a box that is in the bucket",
            ".nodeName",
        ),
    )

    id: str | None = Field(None, description="A lower-case ULID, unique in the cluster.")
    phase: Phase = Field("Pending", description="The conditions in one word.")
    node_name: str | None = Field(None, description="The node that the box is placed on.")
    storage: Storage | None = Field(None, description="Whether it could resume elsewhere. Unset until it first rests.")
    move: Move | None = Field(None, description="Its moves from node to node.")
    image: ResolvedImage | None = Field(None, description="The exact image that the box runs.")
    origin: Origin | None = Field(None, description="What the box started as a copy of.")
    vmm: str | None = Field(None, description="The virtual machine monitor and its version.")
    started_at: datetime | None = Field(None, description="When the box last started. A pause does not change it.")
    expires_at: datetime | None = Field(None, description="When its `lifecycle.ttl` runs out, or ran out.")
    reset: ResetStatus | None = Field(None, description="How far `spec.reset` has come.")
    disk_image: str | None = Field(None, description="The digest of the image that its disk needs, if not `image`.")
    claim: Claim | None = Field(None, description="In a namespace with a quota: what the box's VM has, or waits for.")
    allowance: Allowance | None = Field(None, description="In a namespace with a quota: what the box may have.")
    egress: EgressStatus | None = Field(None, description="What the box was refused. At most 15 seconds old.")
    main: MainStatus | None = Field(None, description="The main process, if there is one.")
    execs: list[ExecStatus] = Field(
        default_factory=list,
        description="The results of `spec.execs`. Past 512 KiB of output in all, the oldest entries lose theirs.",
    )

    @field_serializer("execs")
    def _within_budget(self, execs: list[ExecStatus]) -> list[ExecStatus]:
        kept, room = [], OUTPUT_BUDGET
        for entry in reversed(execs):
            output = entry.stdout + entry.stderr
            room -= _stored_size(output)
            kept.append(entry.replace(stdout="", stderr="", truncated=True) if output and room < 0 else entry)
        return kept[::-1]


def _stored_size(text: str) -> int:
    """An upper bound. Go's JSON encoder also spends six bytes on each of <, > and &."""
    return len(json.dumps(text)) + 5 * sum(map(text.count, "<>&"))
