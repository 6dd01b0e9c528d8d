"""Routes about images and registry logins."""

import re
import time
from contextlib import aclosing
from typing import Any

from aiohttp import web

from boxwright.api import images as api
from boxwright.api import limits, routes
from boxwright.api.base import Page, Wait
from boxwright.api.errors import ApiError, Reason
from boxwright.api.streams import KEEPALIVE_SECONDS, LINES
from boxwright.crds.build import UPLOAD_ID
from boxwright.crds.image import Image, is_in_bucket, is_loaded
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import READY, now
from boxwright.gateway.builds.contexts import held_uploads
from boxwright.gateway.images.catalog import size_of
from boxwright.gateway.images.logins import USERNAME_ANNOTATION
from boxwright.gateway.rest.call import Call, handles, to_lines


@handles(routes.LIST_IMAGES)
async def list_images(call: Call) -> api.ImageList:
    page = call.query(Page)
    images, token = await call.services.images.page(call.caller, call.namespace, page.page_size, page.page_token)
    return api.ImageList(images=[describe(call, image) for image in images], next_page_token=token)


@handles(routes.GET_IMAGE_USAGE)
async def usage(call: Call) -> api.ImageUsage:
    images = await call.services.images.own(call.caller, call.namespace)
    sizes = {image.status.digest: size_of(image) or 0 for image in images}
    return api.ImageUsage(count=len(images), limit=limits.IMAGES_PER_NAMESPACE, known_bytes=sum(sizes.values()))


@handles(routes.GET_IMAGE)
async def get(call: Call) -> api.ImageDetail:
    return await detail(call, await call.services.images.find(call.caller, call.namespace, call.parts["image"]))


@handles(routes.PULL_IMAGE)
async def pull(call: Call) -> api.ImageDetail:
    wait, wanted = call.query(Wait).wait, await call.body(api.PullImage)
    images, changes = call.services.images, _changes(wanted)
    image = await images.pull(call.caller, call.namespace, wanted.reference, wanted.name, changes, wait=wait)
    return await detail(call, image)


@handles(routes.UPDATE_IMAGE)
async def update(call: Call) -> api.ImageDetail:
    wait, changes = call.query(Wait).wait, _changes(await call.body(api.ImageChanges))
    image = await call.services.images.change(call.caller, call.namespace, call.parts["image"], changes, wait=wait)
    return await detail(call, image)


@handles(routes.LOAD_IMAGE)
async def load(call: Call) -> api.ImageDetail:
    query, size = call.query(api.LoadImage), call.request.content_length
    image = await call.services.images.load(call.caller, call.namespace, query.name, call.pieces(), size, query.wait)
    return await detail(call, image)


@handles(routes.BUILD_IMAGE)
async def build(call: Call) -> api.ImageDetail:
    wait, wanted = call.query(Wait).wait, await call.body(api.BuildImage)
    changes = _changes(wanted) | {"build": wanted.build}
    image = await call.services.images.build(call.caller, call.namespace, wanted.name, changes, wait=wait)
    return await detail(call, image)


@handles(routes.UPLOAD_CONTEXT)
async def upload_context(call: Call) -> None:
    if not re.fullmatch(UPLOAD_ID, id := call.parts["upload"]):
        raise ApiError(Reason.INVALID_ARGUMENT, "a context's id is its SHA-256, in lower-case hexadecimal")
    await call.services.builds.upload(call.caller, call.namespace, id, call.pieces(), call.request.content_length)


@handles(routes.READ_BUILD_LOG)
async def read_build_log(call: Call) -> web.StreamResponse:
    query, builds, sent_at = call.query(api.ReadBuildLog), call.services.builds, time.monotonic()
    image = await builds.get(call.caller, call.namespace, call.parts["image"])
    async with aclosing(builds.follow(image, query.build, query.offset)) as log:
        async for id, offset, lines in log:
            if lines or time.monotonic() - sent_at > KEEPALIVE_SECONDS:
                await call.send(LINES, to_lines([api.BuildLines(build=id, offset=offset, lines=lines)]))
                sent_at = time.monotonic()
    return await call.finish(LINES, [])


@handles(routes.DELETE_IMAGE)
async def delete(call: Call) -> None:
    await call.services.images.delete(call.caller, call.namespace, call.parts["image"])


@handles(routes.CREATE_ALIAS)
async def create_alias(call: Call) -> api.ImageDetail:
    wanted, images = await call.body(api.CreateAlias), call.services.images
    image = await images.find(call.caller, call.namespace, call.parts["image"])
    await images.add_alias(call.caller, call.namespace, image, wanted.alias, wanted.digest)
    return await detail(call, image)


@handles(routes.DELETE_ALIAS)
async def delete_alias(call: Call) -> None:
    image = await call.services.images.find(call.caller, call.namespace, call.parts["image"])
    await call.services.images.delete_alias(call.caller, call.namespace, image, call.parts["alias"])


@handles(routes.LIST_REGISTRIES)
async def list_registries(call: Call) -> api.RegistryList:
    logins = await call.services.logins.list(call.caller, call.namespace)
    return api.RegistryList(registries=[describe_login(login) for login in logins])


@handles(routes.CREATE_REGISTRY)
async def create_registry(call: Call) -> api.RegistryInfo:
    wanted = await call.body(api.CreateRegistry)
    return describe_login(await call.services.logins.create(call.caller, call.namespace, wanted))


@handles(routes.DELETE_REGISTRY)
async def delete_registry(call: Call) -> None:
    await call.services.logins.delete(call.caller, call.namespace, call.parts["registry"])


def _changes(wanted: api.ImageChanges) -> dict[str, Any]:
    given = wanted.model_dump(include=set(api.ImageChanges.model_fields), exclude_unset=True)
    return {name: value or None for name, value in given.items()}


def describe(call: Call, image: Image) -> api.ImageInfo:
    status, current, ready = image.status, image.status.current, image.status.condition(READY)
    is_preset, is_ready = image.namespace != call.namespace, status.holds(READY)
    name = image.reference.partition("@")[0]
    return api.ImageInfo(
        name=image.name,
        reference=image.reference,
        repository=current.repository if current else "",
        tag=name.rpartition("/")[2].partition(":")[2] or ("latest" if name == image.reference else ""),
        id=status.digest or "",
        cached_at=(current and current.resolved_at) or image.metadata.creation_timestamp or now(),
        size_bytes=size_of(image),
        curated=is_preset,
        ready=is_ready,
        message=ready.message if ready and not is_ready else "",
        percent=status.progress.percent if status.progress else None,
        # A preset's boxes are other namespaces' business.
        used_by=[] if is_preset else status.used_by,
        used_by_count=0 if is_preset else status.used_by_count,
        spares=status.spares,
        warm=image.spec.warm,
    )


async def detail(call: Call, image: Image) -> api.ImageDetail:
    aliases = await call.services.images.aliases(call.namespace, image)
    versions = [
        api.ImageVersion(
            digest=version.digest,
            source_ref=version.reference,
            recorded_at=version.resolved_at or now(),
            aliases=[alias.name for alias in aliases if alias.reference.endswith(version.digest)],
        )
        for version in image.status.versions
    ]
    names = [each.name for each in aliases]
    more = {"aliases": names, "versions": versions, "start": image.spec.start, "build": _describe_build(image)}
    return api.ImageDetail(**vars(describe(call, image)), **more)


def _describe_build(image: Image) -> api.BuildInfo | None:
    if not (build := image.status.build):
        return None
    result = build.reference
    return api.BuildInfo(
        id=build.id,
        phase=build.phase,
        step=build.step,
        log_lines=build.log_lines,
        place=None if not result else "node" if is_loaded(result) else "bucket" if is_in_bucket(result) else "registry",
        uploads=held_uploads(image),
    )


def describe_login(login: RegistryLogin) -> api.RegistryInfo:
    ready = login.status.condition(READY)
    return api.RegistryInfo(
        id=login.name,
        registry_host=login.spec.host,
        repository_prefix=login.spec.repository_prefix,
        username=login.metadata.annotations.get(USERNAME_ANNOTATION, ""),
        created_at=login.metadata.creation_timestamp or now(),
        ready=login.status.holds(READY),
        message="not checked yet" if ready is None else "" if ready.holds else ready.message,
    )
