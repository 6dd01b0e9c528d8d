"""Routes that make sandboxes."""

import asyncio
from typing import Any

from aiohttp import web
from pydantic import Field

from boxwright.api import limits
from boxwright.api.boxes import IDEMPOTENCY_KEY, ForkBox
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.gateway.access.authorization import may_exec
from boxwright.gateway.boxes.forks import fork
from boxwright.gateway.e2b import lifetime, notes
from boxwright.gateway.e2b.call import Json, Wire, answer
from boxwright.gateway.e2b.control import CONTROL, ControlCall
from boxwright.gateway.e2b.describing import handle
from boxwright.gateway.e2b.network import Network
from boxwright.gateway.e2b.ports import may_publish, public_annotation, publisher_of
from boxwright.gateway.e2b.templates import source_of
from boxwright.gateway.e2b.volumes import object_name
from boxwright.gateway.failures import unsupported


class Sized(Wire):
    timeout: int = Field(notes.DEFAULT_TIMEOUT, ge=1, le=lifetime.LONGEST_TIMEOUT)
    cpu_count: int | None = None
    memory_mb: int | None = Field(None, alias="memoryMB")

    def resources(self) -> Json:
        wanted = {"cpus": self.cpu_count, "memory": None if self.memory_mb is None else f"{self.memory_mb}Mi"}
        given = {name: value for name, value in wanted.items() if value is not None}
        return {"resources": given} if given else {}


class AutoResume(Wire):
    enabled: bool


class Mount(Wire):
    name: str
    path: str


class NewSandbox(Sized):
    template: str = Field(alias="templateID", max_length=300)
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: AutoResume | None = None
    paused_retention_seconds: int | None = None
    secure: bool = True  # As in E2B today, a sandbox is secured either way.
    allow_internet_access: bool | None = Field(None, alias="allow_internet_access")
    network: Network = Field(default_factory=Network)
    metadata: dict[str, str] | None = None
    env_vars: dict[str, str] | None = None
    mcp: Any = None  # The client starts those servers itself, with a command.
    iam: Any = None
    volume_mounts: list[Mount] = Field(default_factory=list)

    def refuse_unsupported(self) -> None:
        if self.iam:
            raise unsupported("iam", "there are no workload identity tokens")
        if self.network.https_ports:
            raise unsupported("network.httpsPorts", "serve plain HTTP in the sandbox")
        if self.paused_retention_seconds is not None:
            raise unsupported("pausedRetentionSeconds", lifetime.NO_RETENTION)
        if self.auto_resume and self.auto_resume.enabled and not self.auto_pause_memory:
            raise ApiError(Reason.INVALID_ARGUMENT, "autoResume cannot be combined with autoPauseMemory: false")

    def options(self) -> notes.Options:
        return notes.Options(
            template=self.template,
            timeout=max(self.timeout, notes.DEFAULT_TIMEOUT),
            auto_resume=bool(self.auto_resume and self.auto_resume.enabled),
            metadata=self.metadata or {},
            expose_localhost_ports=self.network.expose_localhost_ports is not False,
            mask_request_host=self.network.mask_request_host,
        )

    def spec(self) -> Json:
        """What is not asked for is left out, so that a copy of a snapshot inherits it."""
        on_expiry = "Delete" if not self.auto_pause else "Pause" if self.auto_pause_memory else "Stop"
        egress = self.network.egress(internet=self.allow_internet_access)
        is_given = self.allow_internet_access is not None or self.network.deny_out
        optional = {
            "env": [{"name": name, "value": value} for name, value in (self.env_vars or {}).items()],
            "network": {"egress": egress} if is_given else None,
            "secrets": self.network.secrets(),
            "volumes": [{"name": object_name(mount.name), "mountPath": mount.path} for mount in self.volume_mounts],
        }
        return {
            "lifecycle": {"ttl": lifetime.ttl(self.timeout), "onExpiry": on_expiry},
            **self.resources(),
            **{name: value for name, value in optional.items() if value},
        }


class Fork(Wire):
    timeout: int = Field(notes.DEFAULT_TIMEOUT, ge=1, le=lifetime.LONGEST_TIMEOUT)
    count: int = Field(1, ge=1, le=limits.FORKS_PER_CALL)


@CONTROL.add("POST", "/sandboxes", "/v2/sandboxes")
async def create(call: ControlCall) -> web.Response:
    wanted, caller, boxes = await call.body(NewSandbox), call.caller, call.services.boxes
    wanted.refuse_unsupported()
    source = await source_of(call, wanted.template)
    spec = wanted.spec() | source
    if resources := source.get("resources", {}) | wanted.resources().get("resources", {}):
        spec["resources"] = resources
    await caller.require(may_exec(call.namespace))
    await call.services.secrets.require_all(call.namespace, wanted.network.secret_names())
    if wanted.network.allow_public_traffic:
        await caller.require(may_publish(call.namespace))
    annotations = wanted.options().annotation() | notes.holder_annotation(call.key)
    metadata, key = {"generateName": "sandbox-", "annotations": annotations}, call.request.headers.get(IDEMPOTENCY_KEY)
    creation = await boxes.submit(caller, call.namespace, metadata, spec, key=key)
    try:
        box = await boxes.started(caller, creation, lifetime.WAIT_SECONDS)
        if wanted.network.allow_public_traffic is not False:
            await _publish(call, box)
    except BaseException as error:
        # Its maker has no id to kill it by, unless an earlier try gave it. One that has left may try again.
        if not (creation.is_repeat or (key and isinstance(error, asyncio.CancelledError))):
            await asyncio.shield(creation.undo(caller))
        raise
    return answer(await handle(call, box), 201)


@CONTROL.add("POST", "/sandboxes/{sandbox}/fork")
async def fork_sandbox(call: ControlCall) -> web.Response:
    wanted, parent = await call.body(Fork), await call.box()
    request = ForkBox(
        count=wanted.count,
        annotations=notes.options_of(parent).annotation() | notes.holder_annotation(call.key),
        spec={"lifecycle": {"ttl": lifetime.ttl(wanted.timeout)}},
    )
    key = call.request.headers.get(IDEMPOTENCY_KEY)
    forks = await fork(call.services.boxes, call.caller, parent, request, key, lifetime.WAIT_SECONDS)
    if await publisher_of(parent, call.tokens):
        await asyncio.gather(*(_publish(call, each) for each in forks))
    return answer([{"sandbox": await handle(call, each)} for each in forks], 201)


async def _publish(call: ControlCall, box: Box) -> None:
    """Open its ports to whoever knows its id, if the caller could have made public Tunnels to them."""
    if await call.caller.may(right := may_publish(box.namespace)):
        grant = await public_annotation(box, call.tokens, call.key)
        await (await call.caller.writer(right)).patch(box, {"metadata": {"annotations": grant}})
