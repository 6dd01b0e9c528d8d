"""Routes that build templates. Each is an Image, and nothing is stored until its build starts."""

import re
import secrets
from typing import Any
from uuid import UUID

from aiohttp import hdrs, web
from pydantic import Field

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.image import Image
from boxwright.crds.resource import STALLED, now
from boxwright.gateway.builds.contexts import held_uploads
from boxwright.gateway.e2b.call import Json, Routes, Wire, answer
from boxwright.gateway.e2b.control import CONTROL, ControlCall
from boxwright.gateway.e2b.recipes import Recipe, Step, in_shell
from boxwright.gateway.e2b.template_names import PRESETS, TemplateNote, image_name, note_of
from boxwright.gateway.failures import unsupported
from boxwright.registry.errors import RegistryError
from boxwright.registry.references import parse_reference

UPLOAD_PATH = "/template-files/"
UPLOADS: Routes[ControlCall] = Routes()

_DEFAULT_IMAGE = "e2bdev/base"
_TAG = "[-._a-zA-Z0-9]{1,128}"
_LONGEST_GAP = 1000


class NewTemplate(Wire):
    name: str = Field(pattern=f"^{_TAG}(:{_TAG})?$")
    tags: list[str] = Field(default_factory=list)
    cpu_count: int = Field(0, ge=0, le=128)
    memory_mb: int = Field(0, ge=0, lt=1 << 32, alias="memoryMB")


class StartBuild(Wire):
    from_image: str | None = None
    from_template: str | None = None
    from_image_registry: Any = None
    force: bool = False
    steps: list[Step] = Field(default_factory=list, max_length=1000)
    start_cmd: str | None = None
    ready_cmd: str | None = None

    def start(self) -> Json | None:
        if not (self.start_cmd or self.ready_cmd):
            return None
        command, check = self.start_cmd or "exec sleep 2147483647", self.ready_cmd or "true"
        return {"command": in_shell(command), "readiness": {"command": in_shell(check)}}


class LogQuery(Wire):
    logs_offset: int = Field(0, ge=0)
    limit: int | None = None  # A page's size is the gateway's to choose.


@CONTROL.add("POST", "/v3/templates")
async def request_build(call: ControlCall) -> web.Response:
    wanted = await call.body(NewTemplate)
    name, _, tag = wanted.name.partition(":")
    first, *others = {*wanted.tags, *([tag] if tag else [])} or {"default"}
    if others or not re.fullmatch(_TAG, first):
        raise unsupported("several tags, or one of that form, on a build", "build once for each tag")
    if name in PRESETS:
        raise ApiError(Reason.ALREADY_EXISTS, f"{name} is the name of a preset")
    # The call that starts the build does not repeat the size, so the id carries it there.
    build = UUID(f"{wanted.cpu_count:02x}{wanted.memory_mb:08x}{secrets.token_hex(11)}")
    ids = {"templateID": image_name(f"{name}:{first}"), "buildID": str(build)}
    return answer({**ids, "public": False, "names": [name], "aliases": [name], "tags": [first]}, 202)


@CONTROL.add("GET", "/templates/aliases/{template}")
async def find_alias(call: ControlCall) -> web.Response:
    if not (image := await call.services.images.named(call.namespace, image_name(call.parts["template"]))):
        raise ApiError(Reason.NOT_FOUND, f"there is no template {call.parts['template']!r:.200}")
    return answer({"templateID": image.name, "public": image.namespace != call.namespace})


@CONTROL.add("GET", "/templates/{template}/files/{hash:[0-9a-f]{32,64}}")
async def link_for_upload(call: ControlCall) -> web.Response:
    id, image = call.parts["hash"], await call.services.images.named(call.namespace, call.parts["template"])
    is_present = image is not None and image.namespace == call.namespace and id in held_uploads(image)
    scheme = "https" if call.request.headers.get(hdrs.X_FORWARDED_PROTO) == "https" else call.request.scheme
    url = f"{scheme}://{call.request.host}{UPLOAD_PATH}{id}?token={await call.tokens.issue('upload', call.key, id)}"
    return answer({"present": is_present, "url": url}, 201)


@UPLOADS.add("PUT", UPLOAD_PATH + "{hash}")
async def upload(call: ControlCall) -> web.Response:
    size = call.request.content_length
    await call.services.builds.upload(call.caller, call.namespace, call.parts["hash"], call.pieces(), size)
    return answer({})


@CONTROL.add("POST", "/v2/templates/{template}/builds/{build}")
async def start_build(call: ControlCall) -> web.Response:
    wanted, name, id = await call.body(StartBuild), image_name(call.parts["template"]), call.parts["build"]
    if wanted.from_image_registry:
        raise unsupported("registry credentials in a template", "add them once, with `boxwright login`")
    resources, (base, user) = _resources_in(id), await _base_of(call, wanted)
    if base == name:
        raise ApiError(Reason.INVALID_ARGUMENT, "a template cannot be built from itself")
    recipe = Recipe(base, user, wanted.steps, id.replace("-", ""))
    build = {
        "dockerfile": recipe.dockerfile,
        "uploads": list(recipe.uploads.values()),
        "noCache": wanted.force,
        "resources": resources,
    }
    note = TemplateNote(build=id, user=recipe.user, resources=resources).annotation()
    changes = {"build": build, "start": wanted.start()}
    await call.services.images.build(call.caller, call.namespace, name, changes, annotations=note, wait=0)
    return answer({}, 202)


@CONTROL.add("GET", "/templates/{template}/builds/{build}/status")
async def build_status(call: ControlCall) -> web.Response:
    query, id, builds = call.query(LogQuery), call.parts["build"], call.services.builds
    image = await builds.get(call.caller, call.namespace, image_name(call.parts["template"]))
    lines: list[str] = []
    if not ((note := note_of(image)) and note.build == id):
        state = _failure("another build of this template has taken this one's place")
    else:
        state = _state_of(image)
        if build := image.current_build:
            first, lines = await builds.lines(image, build, query.logs_offset)
            # The client counts what it gets, so each line that is no longer kept needs a stand-in.
            missed = first - query.logs_offset
            lines = ["…"] * min(missed, _LONGEST_GAP) if missed else lines
    entries = [{"timestamp": now().isoformat(), "level": "info", "message": line} for line in lines]
    return answer({"templateID": image.name, "buildID": id, "logs": lines, "logEntries": entries, **state})


async def _base_of(call: ControlCall, wanted: StartBuild) -> tuple[str, str | None]:
    """What follows FROM, and its user if it is a template that these clients built."""
    template = wanted.from_template or ("base" if wanted.from_image in (None, _DEFAULT_IMAGE) else None)
    if template is None:
        try:
            return str(parse_reference(wanted.from_image or "")), None
        except RegistryError as error:
            raise ApiError(Reason.INVALID_ARGUMENT, error.message) from None
    if not (image := await call.services.images.named(call.namespace, image_name(template))):
        raise ApiError(
            Reason.NOT_FOUND, f"there is no template {template!r:.200} to build on: name an Image or a preset"
        )
    return image.name, note.user if (note := note_of(image)) else None


def _resources_in(build: str) -> Json:
    try:
        digits = UUID(build).hex
    except ValueError:
        raise ApiError(Reason.NOT_FOUND, f"there is no build {build!r:.100}") from None
    cpus, memory = int(digits[:2], 16), int(digits[2:10], 16)
    return ({"cpus": cpus} if cpus else {}) | ({"memory": f"{memory}Mi"} if memory else {})


def _state_of(image: Image) -> Json:
    status = image.status
    if status.observed_generation < image.metadata.generation or not status.has_settled:
        return {"status": "building"}
    return _failure(cause.message) if (cause := status.condition(STALLED)) and cause.holds else {"status": "ready"}


def _failure(message: str) -> Json:
    return {"status": "error", "reason": {"message": message}}
