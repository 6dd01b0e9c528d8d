"""What a sandbox starts from. To E2B a snapshot is a template too."""

from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import hdrs, web
from pydantic import Field

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.api.snapshots import CreateSnapshot, ListSnapshots
from boxwright.crds.resource import READY
from boxwright.crds.snapshot import Snapshot
from boxwright.gateway.access.authorization import may_exec
from boxwright.gateway.boxes.service import digest
from boxwright.gateway.e2b import template_builds  # noqa: F401 - its routes must come before the refusal below
from boxwright.gateway.e2b.call import Json, Wire, answer
from boxwright.gateway.e2b.control import CONTROL, ControlCall, Page
from boxwright.gateway.e2b.lifetime import WAIT_SECONDS
from boxwright.gateway.e2b.notes import PREFIX
from boxwright.gateway.e2b.template_names import DEFAULT_TAG, PRESETS, image_name, note_of
from boxwright.gateway.failures import is_name, unsupported

_AS_IN_E2B = {"user": "user", "workingDir": "/home/user"}
_HAVE_THAT_USER = ("desktop",)  # So they share other boxes' template.
# A name need not suit Kubernetes, and may pass to a newer snapshot. The annotation holds it, and the label its digest.
_NAME = f"{PREFIX}name"
_SANDBOX = f"{PREFIX}sandbox"


class NewSnapshot(Wire):
    name: str | None = Field(None, pattern="^[-._a-zA-Z0-9]{1,128}(:[-._a-zA-Z0-9]{1,128})?$")
    memory: bool = True


class SnapshotQuery(Page):
    sandbox_id: str | None = Field(None, alias="sandboxID", pattern="^[-.a-z0-9]{0,63}$")
    name: str | None = None


async def source_of(call: ControlCall, template: str) -> Json:
    """The part of a Box's spec that a template id stands for."""
    name = template.removesuffix(DEFAULT_TAG)
    if name in PRESETS:
        return {"imageRef": {"name": PRESETS[name]}, **({} if name in _HAVE_THAT_USER else _AS_IN_E2B)}
    if found := await _snapshots_called(call, name):
        return {"snapshotRef": {"name": found[-1].name}}
    if (image := await call.services.images.named(call.namespace, image_name(name))) and (note := note_of(image)):
        main: Json = {} if image.spec.start else {"command": []}  # In E2B, a base image's own does not run.
        return {"imageRef": {"name": image.name}, "resources": note.resources, **main}
    if not is_name(name):
        raise ApiError(Reason.NOT_FOUND, f"there is no template {template!r}: name an Image, a preset or a snapshot")
    return {"imageRef": {"name": name}}


@CONTROL.add("POST", "/sandboxes/{sandbox}/snapshots")
async def take(call: ControlCall) -> web.Response:
    wanted, box = await call.body(NewSnapshot), await call.box()
    await call.caller.require(may_exec(box.namespace, box.name))
    request = CreateSnapshot(memory=wanted.memory, labels={_SANDBOX: box.status.id or ""})
    older: list[Snapshot] = []
    if name := wanted.name and wanted.name.removesuffix(DEFAULT_TAG):
        if name in PRESETS:
            raise ApiError(Reason.ALREADY_EXISTS, f"{name} is the name of a template")
        request.labels[_NAME], request.annotations[_NAME] = digest(name), name
        older = [each async for each in _taken(call, f"{_NAME}={digest(name)}")]
    snapshot = await call.services.snapshots.take(call.caller, box, request, WAIT_SECONDS)
    for each in older:
        with suppress(ApiError):  # The newest counts, so one that stays does no harm.
            await call.services.snapshots.delete(call.caller, call.namespace, each.name)
    return answer(_describe(snapshot), 201)


@CONTROL.add("GET", "/snapshots")
async def list_snapshots(call: ControlCall) -> web.Response:
    query = call.query(SnapshotQuery)
    found = [each async for each in _taken(call, f"{_SANDBOX}={query.sandbox_id}" if query.sandbox_id else "")]
    if query.name:
        found = [each for each in found if query.name in (_id(each), _id(each).partition(":")[0])]
    return query.of(found, _age, _describe, descending=True)


@CONTROL.add("DELETE", "/templates/{template}")
async def delete(call: ControlCall) -> web.StreamResponse:
    name = call.parts["template"].removesuffix(DEFAULT_TAG)
    if name == "tags":
        return await refuse_templates(call)
    names = [each.name for each in await _snapshots_called(call, name)]
    if not names and (image := await call.services.images.named(call.namespace, image_name(name))) and note_of(image):
        await call.services.images.delete_all(call.caller, call.namespace, [image])
        return answer()
    for each in names or [name]:
        await call.services.snapshots.delete(call.caller, call.namespace, each)
    return answer()


@CONTROL.add(hdrs.METH_ANY, "/templates{rest:.*}", "/v2/templates{rest:.*}", "/v3/templates{rest:.*}")
async def refuse_templates(_: ControlCall) -> web.Response:
    raise unsupported("listing templates or moving their tags", "each is an Image, so use `boxwright image`")


async def _snapshots_called(call: ControlCall, name: str) -> list[Snapshot]:
    """Oldest first. Whoever has no right to snapshots has none."""
    try:
        found = [each async for each in _taken(call, f"{_NAME}={digest(name)}")]
        return sorted(found, key=_age) or [await call.services.snapshots.get(call.caller, call.namespace, name)]
    except ApiError as error:
        if error.reason not in (Reason.SNAPSHOT_NOT_FOUND, Reason.PERMISSION_DENIED):
            raise
        return []


async def _taken(call: ControlCall, labels: str) -> AsyncIterator[Snapshot]:
    query = ListSnapshots(labels=labels, page_size=limits.PAGE_SIZE)
    while True:
        page, query.page_token = await call.services.snapshots.list(call.caller, call.namespace, query)
        for snapshot in page:
            if snapshot.status.holds(READY) and not snapshot.deleting:
                yield snapshot
        if not query.page_token:
            return


def _id(snapshot: Snapshot) -> str:
    name = snapshot.metadata.annotations.get(_NAME, snapshot.name)
    return name if ":" in name else name + DEFAULT_TAG


def _age(snapshot: Snapshot) -> str:
    return f"{snapshot.status.taken_at:%Y%m%d%H%M%S%f}-{snapshot.name}"


def _describe(snapshot: Snapshot) -> Json:
    return {"snapshotID": _id(snapshot), "names": [_id(snapshot)] if _NAME in snapshot.metadata.annotations else []}
