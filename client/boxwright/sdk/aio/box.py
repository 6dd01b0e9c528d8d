"""A box, and the changes in its life."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from boxwright.api import routes
from boxwright.api.boxes import BoxInfo
from boxwright.api.routes import Route
from boxwright.sdk.aio.box_ref import AsyncBoxRef
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.errors import BoxNotFoundError
from boxwright.sdk.requests import WAIT_SECONDS, Fields, Request
from boxwright.sdk.specs import spec_from


class AsyncBox(AsyncBoxRef):
    """Leaving `with` deletes it. `wait` is how many seconds a change may take, and with 0 a call returns at once."""

    def __init__(self, session: AsyncSession, info: BoxInfo) -> None:
        # By id, so that this never acts on a later box of the same name.
        super().__init__(session, info.box_id)
        self.info = info
        """As of the last change or `refresh`."""

    def __repr__(self) -> str:
        return f"<Box {self.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.delete()

    @property
    def name(self) -> str:
        return self.info.name

    async def refresh(self, *, wait: float = 0) -> BoxInfo:
        """With `wait`, once the box is Ready. It also lists the live ports."""
        request = Request(routes.GET_BOX, self._parts, {"wait": wait, "ports": True})
        self.info = await self._session.get(request, BoxInfo)
        return self.info

    async def start(self, *, wait: float = WAIT_SECONDS) -> BoxInfo:
        return await self._change(routes.START_BOX, wait)

    async def stop(self, *, wait: float = WAIT_SECONDS) -> BoxInfo:
        """End its processes and give back its CPUs and memory. The disk is kept."""
        return await self._change(routes.STOP_BOX, wait)

    async def restart(self, *, wait: float = WAIT_SECONDS, **spec: Any) -> BoxInfo:
        """Start it anew on its disk, with these changes to the spec. None removes a field."""
        return await self._change(routes.RESTART_BOX, wait, {"spec": spec_from(spec)})

    async def reload(self, *, wait: float = WAIT_SECONDS, **spec: Any) -> BoxInfo:
        """Write the spec's files again and restart the main process, while the VM and other commands keep running."""
        return await self._change(routes.RELOAD_BOX, wait, {"spec": spec_from(spec)})

    async def reset(self, *, pull: bool = False, wait: float = WAIT_SECONDS) -> BoxInfo:
        """Discard the disk and start from the image. `pull` looks the image's tag up again first."""
        return await self._change(routes.RESET_BOX, wait, {"pull": pull})

    async def update(
        self,
        *,
        labels: Mapping[str, str | None] | None = None,
        annotations: Mapping[str, str | None] | None = None,
        wait: float = WAIT_SECONDS,
        **spec: Any,
    ) -> BoxInfo:
        """Merge in changes, without a restart. None removes a field, and a list replaces the whole list."""
        body = {"spec": spec_from(spec), "labels": dict(labels or {}), "annotations": dict(annotations or {})}
        return await self._change(routes.UPDATE_BOX, wait, body)

    async def delete(self, *, wait: float = WAIT_SECONDS) -> None:
        """Delete it with its disk. It is no error if it has gone already."""
        with suppress(BoxNotFoundError):
            await self._session.call(Request(routes.DELETE_BOX, self._parts, {"wait": wait}))

    async def _change(self, route: Route, wait: float, body: Fields | None = None) -> BoxInfo:
        self.info = await self._session.get(Request(route, self._parts, {"wait": wait}, body), BoxInfo)
        return self.info
