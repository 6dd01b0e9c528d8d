"""The boxes of a namespace."""

import hashlib
import secrets
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from boxwright.api import limits, routes
from boxwright.api.boxes import IDEMPOTENCY_KEY, BoxEvent, BoxInfo, BoxList, State
from boxwright.sdk.aio.box import AsyncBox
from boxwright.sdk.aio.box_ref import AsyncBoxRef
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.requests import WAIT_SECONDS, Request, Resend
from boxwright.sdk.specs import selector_from, spec_from, without_nulls


class AsyncBoxes:
    def __init__(self, session: AsyncSession) -> None:
        self._session = session

    async def create(
        self,
        name: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        wait: float = WAIT_SECONDS,
        **spec: Any,
    ) -> AsyncBox:
        """Create a box, and wait until it is Ready. Other keywords are the spec's fields, such as `image` or `ttl`.

        Calls with one `idempotency_key` get one box, for as long as that exists.
        """
        # Named here, a box that nobody else could know of can be deleted if the caller is interrupted.
        own_name = None if name or idempotency_key else f"box-{secrets.token_hex(5)}"
        key = hashlib.sha256(idempotency_key.encode()).hexdigest() if idempotency_key else secrets.token_hex(16)
        body = {
            "name": name or own_name,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
            "spec": without_nulls(spec_from(spec)),
        }
        request = Request(routes.CREATE_BOX, {}, {"wait": wait}, body, {IDEMPOTENCY_KEY: key}, Resend.ALWAYS)
        try:
            return await self._box(request)
        except BaseException as error:
            if own_name and not isinstance(error, Exception):
                await self._session.try_once(Request(routes.DELETE_BOX, {"box": own_name}))
            raise

    async def connect(self, name: str, *, wait: float = WAIT_SECONDS) -> AsyncBox:
        """Find a box by name or id, start it if it is stopped, and wait until it is Ready."""
        return await self._box(Request(routes.START_BOX, {"box": name}, {"wait": wait}))

    async def get(self, name: str) -> AsyncBox:
        """Find a box by name or id, and leave it as it is."""
        return await self._box(Request(routes.GET_BOX, {"box": name}))

    def ref(self, name: str) -> AsyncBoxRef:
        """For commands and files in a box, without a request to find it or the right to read it."""
        return AsyncBoxRef(self._session, name)

    async def watch(
        self, labels: str | Mapping[str, str] = "", *, name: str | None = None
    ) -> AsyncGenerator[BoxEvent, None]:
        """Follow the lives of boxes. It begins, also after a break, with `present` for each and then `synced`."""
        request = Request(routes.WATCH_BOXES, query={"labels": selector_from(labels), "box": name})
        while True:
            async with aclosing(self._session.lines(request, BoxEvent, reconnect=True)) as events:
                async for event in events:
                    yield event

    async def list(
        self, labels: str | Mapping[str, str] = "", *, status: State | None = None, page_size: int = limits.PAGE_SIZE
    ) -> list[AsyncBox]:
        """All boxes that have these labels, or that match a Kubernetes label selector."""
        query = {"labels": selector_from(labels), "status": status, "pageSize": page_size}
        pages = self._session.pages(Request(routes.LIST_BOXES, query=query), BoxList)
        return [AsyncBox(self._session, info) async for page in pages for info in page.boxes]

    async def _box(self, request: Request) -> AsyncBox:
        return AsyncBox(self._session, await self._session.get(request, BoxInfo))
