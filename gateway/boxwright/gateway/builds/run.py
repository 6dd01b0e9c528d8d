"""One build, from its plan to a reference. Each step can be taken again, so it resumes from any point."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.build import BUILDER_PRESET
from boxwright.crds.image import Image, ImageVersion, is_loaded
from boxwright.crds.node_link import Loaded, PublishImage, SaveImage
from boxwright.crds.volume import Volume
from boxwright.gateway.access.writer import Writer
from boxwright.gateway.boxes.guests import Guest, Guests
from boxwright.gateway.boxes.service import Boxes
from boxwright.gateway.builds import builder
from boxwright.gateway.builds.contexts import Contexts
from boxwright.gateway.builds.log import Summary, content_of
from boxwright.gateway.images.loading import Loader
from boxwright.gateway.nodes import Nodes
from boxwright.kube import Cluster
from boxwright.protocol import errors, messages
from boxwright.protocol.codec import Reply, Request
from boxwright.protocol.errors import GuestError

_PROCESS = "build"
_LOOK_SECONDS = 2.0
_DOWNLOAD_SECONDS = 3600  # A node sends nothing of a base until it has all of it.


@dataclass(frozen=True)
class Means:
    cluster: Cluster
    writer: Writer
    boxes: Boxes
    guests: Guests
    nodes: Nodes
    loader: Loader
    contexts: Contexts


class Run:
    """Its methods raise what `explain` knows, or ContextMissingError."""

    def __init__(self, means: Means, image: Image) -> None:
        assert image.spec.build
        assert image.status.plan
        assert image.status.build
        self.log = Summary()
        self._means = means
        self._image = image
        self._build = image.spec.build
        self._plan = image.status.plan
        self._name = image.status.build.box
        self._named = {"namespace": image.namespace, "name": image.name, "uid": image.uid}

    async def start_builder(self) -> Box:
        means, image = self._means, self._image
        if not (box := await means.cluster.get(Box, self._name, image.namespace)):
            self.log = Summary()
            manifest = builder.box_manifest(image, self._build, self._name, await self._cache())
            box = await means.writer.create(Box, image.namespace, manifest)
        try:
            return await means.boxes.opened(await means.boxes.ready(box, self._build.timeout))
        except ApiError as error:
            if error.reason is not Reason.IMAGE_PULL_FAILED:
                raise
            remedy = f"builds need the preset, which `boxwright up --preset {BUILDER_PRESET}` adds to a local cluster"
            raise ApiError(error.reason, f"{error}; {remedy}") from None

    async def build(self, box: Box) -> None:
        guest = self._means.guests.of(box)
        if not await _finds(guest, messages.Wait(id=_PROCESS, after=-1), errors.NO_SUCH_PROCESS):
            await self._supply(guest, box.status.node_name or "")
        start = messages.Start(id=_PROCESS, argv=builder.command(self._build, self._plan), keep=True)
        waiting = asyncio.create_task(guest.call(messages.Wait(id=_PROCESS, start=start), seconds=self._build.timeout))
        try:
            while not (await asyncio.wait([waiting], timeout=_LOOK_SECONDS))[0]:
                await self.log.catch_up(guest)
        finally:
            waiting.cancel()
        ending = waiting.result().process.exit
        await self.log.catch_up(guest)
        if not ending or ending.code != 0:
            place = f" at {self.log.step}" if self.log.step else ""
            raise ApiError(Reason.BUILD_FAILED, f"the build failed{place}: {self.log.complaint}")

    async def publish(self, box: Box) -> str:
        packing = messages.PackTree(path=builder.RESULT, include_parent=False)
        request, loader = PublishImage(**self._named), self._means.loader
        async with (
            aclosing(content_of(self._means.guests.of(box), packing)) as archive,
            loader.delivering(request, archive, None, Loaded, box.status.node_name) as outcome,
        ):
            if outcome.reason:
                what = f"pushed to {self._build.push}" if self._build.push else "stored"
                raise ApiError(Reason.BUILD_FAILED, f"the image was built, but could not be {what}: {outcome.message}")
            return outcome.reference

    async def _cache(self) -> str | None:
        """One that has another size, or would tie the builder to a node that it cannot have, is given up."""
        means, build, kept = self._means, self._build, None
        usable = {
            node.name
            for node, _ in await means.loader.ready_nodes()
            if not node.spec.unschedulable and build.node_selector.items() <= node.metadata.labels.items()
        }
        for volume in await caches_of(means.cluster, self._image):
            fits = volume.spec.disk and volume.spec.disk.size == build.cache_size
            if fits and not kept and volume.status.node_name in (None, *usable):
                kept = volume
            else:
                await means.writer.delete(volume)
        if build.cache_size and not kept:
            kept = await means.writer.create(Volume, self._image.namespace, builder.cache_manifest(self._image, build))
        return kept.name if kept else None

    async def _supply(self, guest: Guest, node: str) -> None:
        await guest.call(messages.WriteFile(path=builder.DOCKERFILE), self._build.dockerfile.encode())
        for number, upload in enumerate(self._build.uploads):
            path = f"{builder.UPLOADS}/{number:03}"
            await guest.call(messages.WriteFile(path=f"{path}.to"), upload.path.encode())
            async with aclosing(self._means.contexts.read(self._means.writer, self._image.namespace, upload.id)) as tar:
                await guest.call(messages.WriteFile(path=path), tar, seconds=_DOWNLOAD_SECONDS)
        for digits, version in {
            builder.digits_of(each.version.digest): each.version for each in self._plan.bases
        }.items():
            if not await _finds(guest, messages.Stat(path=f"{builder.HELD_BASES}/{digits}"), "ENOENT"):
                source = await self._holder(version) if is_loaded(version.repository) else node
                request, failure = SaveImage(**self._named, version=version), f"{version.reference} is not to be had"
                async with aclosing(self._means.nodes.archive(source, request, failure)) as tar:
                    unpacking = messages.UnpackTree(path=f"{builder.BASES}/{digits}")
                    await guest.call(unpacking, tar, seconds=_DOWNLOAD_SECONDS)

    async def _holder(self, version: ImageVersion) -> str:
        for node, report in await self._means.loader.ready_nodes():
            held = {(each.repository, each.manifest_digest) for each in report.images if each.state == "Ready"}
            if (version.repository, version.digest) in held:
                return node.name
        raise ApiError(Reason.UNAVAILABLE, f"no ready node has the base {version.reference}")


async def caches_of(cluster: Cluster, image: Image) -> list[Volume]:
    volumes = await cluster.list(Volume, image.namespace, labels={builder.BUILD_LABEL: image.uid})
    return [volume for volume in volumes if volume.name.startswith(builder.box_prefix(image)) and not volume.deleting]


async def _finds(guest: Guest, request: Request[Reply], absence: str) -> bool:
    try:
        await guest.call(request)
    except GuestError as error:
        if error.code != absence:
            raise
        return False
    return True
