"""A namespace's Images, and the presets."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterable, Mapping
from typing import Any

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.crds.image import Image
from boxwright.crds.resource import GROUP, READY, STALLED
from boxwright.crds.units import parse_quantity
from boxwright.gateway.access.authorization import Right
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.access.writer import Writer
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.service import new_token
from boxwright.gateway.failures import is_name, stalled
from boxwright.gateway.images.loading import Loader
from boxwright.gateway.paging import list_page
from boxwright.kube import Cluster
from boxwright.registry.errors import RegistryError
from boxwright.registry.references import DOCKER_HUB, parse_reference

ALIAS_LABEL = f"{GROUP}/alias-of"  # The uid of the other Image.

_ROUTE_WORDS = ("build", "contexts", "load", "pull", "registries", "usage")
_LONGEST_PAUSE = 1.0


class Catalog:
    def __init__(self, cluster: Cluster, directory: Directory, loader: Loader, system_namespace: str) -> None:
        self._cluster = cluster
        self._directory = directory
        self._loader = loader
        self._system_namespace = system_namespace

    async def own(self, caller: Caller, namespace: str) -> list[Image]:
        await caller.require(Right("list", Image.plural, namespace))
        return await self._cluster.list(Image, namespace)

    async def page(
        self, caller: Caller, namespace: str, size: int, token: str | None
    ) -> tuple[list[Image], str | None]:
        await caller.require(Right("list", Image.plural, namespace))
        images, token = await list_page(self._cluster, Image, namespace, "", size, token)
        return images if token else images + await self._presets(namespace), token

    async def find(self, caller: Caller, namespace: str, wanted: str) -> Image:
        first, *others = await self.find_all(caller, namespace, wanted)
        if others:
            names = ", ".join(image.name for image in (first, *others))
            raise ApiError(Reason.INVALID_ARGUMENT, f"{wanted!r} could be any of these images: {names}")
        return first

    async def find_all(self, caller: Caller, namespace: str, wanted: str) -> list[Image]:
        """By name, or else by reference, or else by repository. The namespace's own hide the presets."""
        images = await self.own(caller, namespace) + await self._presets(namespace)
        originals = [image for image in images if ALIAS_LABEL not in image.metadata.labels]
        for matches in (
            [image for image in images if image.name == wanted],
            [image for image in originals if _in_full(image.reference) == _in_full(wanted)],
            [image for image in originals if image.status.current and image.status.current.repository == wanted],
        ):
            if matches:
                return [image for image in matches if image.namespace == namespace] or matches[:1]
        raise ApiError(Reason.NOT_FOUND, f"there is no image {wanted!r} in the namespace {namespace}")

    async def named(self, namespace: str, name: str) -> Image | None:
        """What a box's `imageRef` would find. It checks no right."""
        if not is_name(name):
            return None
        return await self._cluster.get(Image, name, namespace) or await self._cluster.get(
            Image, name, self._system_namespace
        )

    async def name_meant_by(self, namespace: str, reference: str) -> str | None:
        """For clients with no `imageRef`: the Image or preset of that very name, or the alias that its tag names."""
        repository, _, name = reference.rpartition(":")
        if not (is_name(name) and is_name(namespace)):
            return None
        if repository:
            alias = await self._cluster.get(Image, name, namespace)
            is_alias = alias and ALIAS_LABEL in alias.metadata.labels
            is_meant = alias and _in_full(f"{alias.reference.partition('@')[0]}:{name}") == _in_full(reference)
            return name if is_alias and is_meant else None
        places = namespace, self._system_namespace
        return name if any(await asyncio.gather(*(self._cluster.get(Image, name, each) for each in places))) else None

    async def pull(
        self,
        caller: Caller,
        namespace: str,
        reference: str,
        name: str | None,
        changes: Mapping[str, Any],
        *,
        wait: float,
    ) -> Image:
        try:
            parse_reference(reference)
        except RegistryError as error:
            raise ApiError(Reason.INVALID_ARGUMENT, error.message) from None
        name = name or _name_for(reference)
        writer, earlier = await self._prepare(caller, namespace, name)
        spec = {"reference": reference, "refreshToken": new_token(), **changes}
        return await self._put(writer, namespace, name, earlier, spec, wait)

    async def load(
        self, caller: Caller, namespace: str, name: str, archive: AsyncIterable[bytes], size: int | None, wait: float
    ) -> Image:
        writer, earlier = await self._prepare(caller, namespace, name)
        spec = {"reference": await self._loader.load(namespace, archive, size)}
        return await self._put(writer, namespace, name, earlier, spec, wait)

    async def build(
        self,
        caller: Caller,
        namespace: str,
        name: str,
        changes: Mapping[str, Any],
        *,
        annotations: Mapping[str, str] | None = None,
        wait: float,
    ) -> Image:
        """`changes` has the spec's `build`. If neither that nor a base has changed, the last result stands."""
        await caller.require(may_build(namespace))
        writer, earlier = await self._prepare(caller, namespace, name)
        spec = {"refreshToken": new_token(), **changes}
        return await self._put(writer, namespace, name, earlier, spec, wait, annotations)

    async def change(
        self, caller: Caller, namespace: str, wanted: str, changes: Mapping[str, Any], *, wait: float
    ) -> Image:
        image = await self.find(caller, namespace, wanted)
        _require_own(namespace, [image])
        writer = await caller.writer(Right("patch", Image.plural, namespace, image.name))
        image = await writer.patch(image, {"spec": _replacing(changes, image.spec.to_json())})
        return await self._ready(image, wait) if wait else image

    async def delete(self, caller: Caller, namespace: str, wanted: str) -> None:
        await self.delete_all(caller, namespace, [await self.find(caller, namespace, wanted)])

    async def delete_all(self, caller: Caller, namespace: str, images: list[Image]) -> None:
        _require_own(namespace, images)
        aliases = [alias for image in images for alias in await self.aliases(namespace, image)]
        await self._delete(caller, aliases + images)

    async def aliases(self, namespace: str, image: Image) -> list[Image]:
        return await self._cluster.list(Image, namespace, labels={ALIAS_LABEL: image.uid})

    async def add_alias(self, caller: Caller, namespace: str, image: Image, alias: str, digest: str | None) -> None:
        version = next((each for each in image.status.versions if digest in (None, each.digest)), None)
        if version is None:
            raise ApiError(Reason.NOT_FOUND, f"the image {image.name} has no version {digest or 'yet'}")
        writer, earlier = await self._prepare(caller, namespace, alias)
        if earlier:
            raise ApiError(Reason.ALREADY_EXISTS, f"there is an image {alias} already")
        spec = {"reference": f"{version.repository}@{version.digest}"}
        metadata = {"name": alias, "labels": {ALIAS_LABEL: image.uid}}
        await writer.create(Image, namespace, {"metadata": metadata, "spec": spec})

    async def delete_alias(self, caller: Caller, namespace: str, image: Image, alias: str) -> None:
        if not (named := [each for each in await self.aliases(namespace, image) if each.name == alias]):
            raise ApiError(Reason.NOT_FOUND, f"the image {image.name} has no alias {alias!r}")
        await self._delete(caller, named)

    async def _presets(self, namespace: str) -> list[Image]:
        return [] if namespace == self._system_namespace else await self._cluster.list(Image, self._system_namespace)

    async def _prepare(self, caller: Caller, namespace: str, name: str) -> tuple[Writer, Image | None]:
        """Everything that could refuse a write of that Image, before any work is done for it."""
        await caller.require(Right("create", Image.plural, namespace))
        if name in _ROUTE_WORDS:
            raise ApiError(Reason.INVALID_ARGUMENT, f"an image cannot be named {name}, which is a route")
        images = await self._cluster.list(Image, namespace)
        if earlier := next((image for image in images if image.name == name), None):
            return await caller.writer(Right("patch", Image.plural, namespace, name)), earlier
        if len(images) >= limits.IMAGES_PER_NAMESPACE:
            raise ApiError(Reason.NO_ROOM, f"the namespace {namespace} has {len(images)} images")
        return await caller.writer(Right("create", Image.plural, namespace)), None

    async def _put(
        self,
        writer: Writer,
        namespace: str,
        name: str,
        earlier: Image | None,
        spec: Mapping[str, Any],
        wait: float,
        annotations: Mapping[str, str] | None = None,
    ) -> Image:
        metadata = {"name": name, **({"annotations": annotations} if annotations else {})}
        if earlier:
            spec = _replacing({"reference": None, "build": None, **spec}, earlier.spec.to_json())
            image = await writer.patch(earlier, {"metadata": metadata | {"labels": {ALIAS_LABEL: None}}, "spec": spec})
        else:
            image = await writer.create(Image, namespace, {"metadata": metadata, "spec": spec})
        try:
            return await self._ready(image, wait) if wait else image
        except ApiError as error:
            if not earlier and error.reason is Reason.IMAGE_PULL_FAILED:
                await writer.delete(image)
            raise

    async def _ready(self, image: Image, wait: float) -> Image:
        loop, pause, uid = asyncio.get_running_loop(), 0.05, image.uid
        deadline = loop.time() + wait
        while loop.time() < deadline:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            found = await self._cluster.get(Image, image.name, image.namespace)
            if found is None or found.uid != uid:
                raise ApiError(Reason.NOT_FOUND, f"the image {image.name} was deleted before it was ready")
            if found.status.observed_generation >= found.metadata.generation:
                if (cause := found.status.condition(STALLED)) and cause.holds:
                    raise stalled(f"the image {image.name}", cause)
                if found.status.holds(READY):
                    return found
        raise ApiError(Reason.TIMEOUT, f"the image {image.name} is not ready after {wait:g} s, and work on it goes on")

    async def _delete(self, caller: Caller, images: list[Image]) -> None:
        namespace, names = images[0].namespace, {image.name for image in images}
        writers = [await caller.writer(Right("delete", Image.plural, namespace, image.name)) for image in images]
        if users := [box.name for box in self._directory.seen_in(namespace) if box.spec.image_name in names]:
            raise ApiError(Reason.INVALID_STATE, f"the image is in use by these boxes: {', '.join(users[:20])}")
        for writer, image in zip(writers, images, strict=True):
            await writer.delete(image)


def may_build(namespace: str) -> Right:
    """A build runs its Dockerfile in a new box."""
    return Right("create", "boxes", namespace)


def size_of(image: Image) -> int | None:
    return parse_quantity(image.status.size) if image.status.size else None


def _replacing(new: Mapping[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    """A merge patch that leaves nothing of the old value in any field that it names."""
    patch = dict(new)
    for name, value in new.items():
        if isinstance(value, Mapping) and isinstance(before := old.get(name), Mapping):
            patch[name] = dict.fromkeys(before) | _replacing(value, before)
    return patch


def _require_own(namespace: str, images: list[Image]) -> None:
    if preset := next((image.name for image in images if image.namespace != namespace), None):
        raise ApiError(Reason.PERMISSION_DENIED, f"{preset} is a preset, which the installation's settings own")


def _in_full(reference: str) -> str:
    try:
        parsed = parse_reference(reference)
    except RegistryError:
        return reference
    return str(parsed if parsed.host else parsed.under(DOCKER_HUB))


def _name_for(reference: str) -> str:
    """Readable, and yet different for each reference."""
    full = _in_full(reference)
    words = re.sub("[^a-z0-9]+", "-", full.rpartition("/")[2].lower())[:40].strip("-")
    return f"{words}-{hashlib.sha256(full.encode()).hexdigest()[:6]}"
