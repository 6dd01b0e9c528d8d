"""The images of a namespace, and its logins to registries."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from boxwright.api import routes
from boxwright.api.images import (
    BuildInfo,
    BuildLines,
    ImageDetail,
    ImageInfo,
    ImageList,
    ImageUsage,
    RegistryInfo,
    RegistryList,
)
from boxwright.crds.image_source import Transport
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.aio.transfers import Progress, send
from boxwright.sdk.build_context import BuildContext
from boxwright.sdk.errors import InvalidArgumentError, NotFoundError
from boxwright.sdk.packing import read_file
from boxwright.sdk.requests import Request, Resend
from boxwright.sdk.settings import LocalPath
from boxwright.sdk.specs import build_from, image_changes_from
from boxwright.sdk.transport.asynchronous import offload

_PULL_SECONDS = 1800


class AsyncImages:
    """A box uses one with `image_ref=image.name`."""

    def __init__(self, session: AsyncSession) -> None:
        self._session = session

    async def get(self, image: str) -> ImageDetail:
        """By name, reference or repository."""
        return await self._session.get(Request(routes.GET_IMAGE, {"image": image}), ImageDetail)

    async def pull(
        self, reference: str, *, name: str | None = None, wait: float = _PULL_SECONDS, **changes: Any
    ) -> ImageDetail:
        """Look the tag up afresh, and have a node pull the image ahead of any box. Other keywords are `update`'s."""
        body = {"reference": reference, "name": name, **image_changes_from(changes)}
        return await self._session.get(Request(routes.PULL_IMAGE, query={"wait": wait}, body=body), ImageDetail)

    async def update(self, image: str, *, wait: float = _PULL_SECONDS, **changes: Any) -> ImageDetail:
        """Set `start` or `warm`, or remove one with None. It waits for the app to pass its check, but not for spares.

        `warm` is a number of small spares, or a mapping from size to count.
        """
        request = Request(routes.UPDATE_IMAGE, {"image": image}, {"wait": wait}, image_changes_from(changes))
        return await self._session.get(request, ImageDetail)

    async def load(
        self, archive: LocalPath, name: str, *, wait: float = _PULL_SECONDS, progress: Progress | None = None
    ) -> ImageDetail:
        """From a `docker save` or OCI archive, which may be gzipped."""
        path, request = Path(archive), Request(routes.LOAD_IMAGE, query={"name": name, "wait": wait})
        if not path.is_file():  # A pipe can be read only once.
            request.resend = Resend.IF_UNSENT
        answer = await send(self._session, request, partial(read_file, path), progress, path.stat().st_size or None)
        return request.decode(ImageDetail, answer)

    async def build(
        self,
        name: str,
        context: LocalPath | None = None,
        *,
        dockerfile: str | Path | None = None,
        on_log: Callable[[str], object] | None = None,
        progress: Progress | None = None,
        wait: bool = True,
        **options: Any,
    ) -> ImageDetail:
        """Build a Dockerfile in a throwaway box, unless nothing has changed since the last build of that name.

        `dockerfile` is its text, or a Path, and by default the context's. Other keywords are `update`'s, or fields of
        an Image's `build`, such as `args`, `size` and `push`.
        """
        if dockerfile is None:
            if context is None:
                raise InvalidArgumentError("give a context folder or a dockerfile", operation="buildImage")
            dockerfile = Path(context, "Dockerfile")
        file = dockerfile if isinstance(dockerfile, Path) else None
        options["dockerfile"] = file.read_text(encoding="utf-8") if file else dockerfile
        changes = image_changes_from({key: options.pop(key) for key in ("start", "warm") if key in options})
        earlier = await self._last_build(name)
        if context is not None:
            await offload((packed := BuildContext(Path(context), file)).measure)
            options["uploads"] = [{"id": packed.id}]
            if not (earlier and packed.id in earlier.uploads):
                upload = Request(routes.UPLOAD_CONTEXT, {"upload": packed.id})
                await send(self._session, upload, packed.read, progress, packed.size)
        body = {"name": name, "build": build_from(options), **changes}
        image = await self._session.get(Request(routes.BUILD_IMAGE, query={"wait": 0}, body=body), ImageDetail)
        if not wait:
            return image
        async with aclosing(self._follow(name, earlier)) as lines:
            async for line in lines:
                if on_log:
                    on_log(line)
        return await self.get(name)

    def logs(self, name: str) -> AsyncGenerator[str, None]:
        """The lines of its latest build, until the image is ready. If the build fails, that is raised after them."""
        return self._follow(name, None)

    async def _last_build(self, name: str) -> BuildInfo | None:
        with suppress(NotFoundError):
            if (image := await self.get(name)).name == name and not image.curated:
                return image.build
        return None

    async def _follow(self, name: str, seen: BuildInfo | None) -> AsyncGenerator[str, None]:
        build, offset = (seen.id, seen.log_lines) if seen else ("", 0)
        request = Request(routes.READ_BUILD_LOG, {"image": name}, {"build": build, "offset": offset})
        async with aclosing(self._session.lines(request, BuildLines, reconnect=True)) as batches:
            async for batch in batches:
                if missed := batch.offset - (offset if batch.build == build else 0):
                    yield f"[{missed} lines are no longer kept]"
                build, offset = batch.build, batch.offset + len(batch.lines)
                request.query = {"build": build, "offset": offset}
                for line in batch.lines:
                    yield line

    async def remove(self, image: str) -> None:
        """Remove an image that no box uses, with its aliases."""
        await self._session.call(Request(routes.DELETE_IMAGE, {"image": image}))

    async def add_alias(self, image: str, alias: str, *, digest: str | None = None) -> ImageDetail:
        """Give one version, by default the newest, a name that stays with it."""
        request = Request(routes.CREATE_ALIAS, {"image": image}, body={"alias": alias, "digest": digest})
        return await self._session.get(request, ImageDetail)

    async def remove_alias(self, image: str, alias: str) -> None:
        await self._session.call(Request(routes.DELETE_ALIAS, {"image": image, "alias": alias}))

    async def usage(self) -> ImageUsage:
        return await self._session.get(Request(routes.GET_IMAGE_USAGE), ImageUsage)

    async def list(self) -> list[ImageInfo]:
        """The namespace's own, and then the presets."""
        pages = self._session.pages(Request(routes.LIST_IMAGES), ImageList)
        return [image async for page in pages for image in page.images]


class AsyncRegistries:
    def __init__(self, session: AsyncSession) -> None:
        self._session = session

    async def add(
        self,
        host: str,
        *,
        username: str | None = None,
        password: str | None = None,
        prefix: str = "",
        transport: Transport = "https",
        ca: str | None = None,
        search: bool = False,
        push: bool = False,
    ) -> RegistryInfo:
        """Log in for all repositories below `prefix`. With `search`, images that name no registry are sought here.

        With `push`, the namespace's builds may push there.
        """
        body = {
            "registry_host": host,
            "repository_prefix": prefix,
            "username": username,
            "password": password,
            "transport": transport,
            "ca": ca,
            "search": search,
            "push": push,
        }
        return await self._session.get(Request(routes.CREATE_REGISTRY, body=body), RegistryInfo)

    async def remove(self, id: str) -> None:
        await self._session.call(Request(routes.DELETE_REGISTRY, {"registry": id}))

    async def list(self) -> list[RegistryInfo]:
        return (await self._session.get(Request(routes.LIST_REGISTRIES), RegistryList)).registries
