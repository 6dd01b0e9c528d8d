"""Where every use of the SDK starts."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from boxwright.api import routes
from boxwright.api.executions import RunResult
from boxwright.api.languages import Language
from boxwright.api.server import Principal, ServerConfig
from boxwright.sdk.aio.approvals import AsyncApprovals
from boxwright.sdk.aio.boxes import AsyncBoxes
from boxwright.sdk.aio.images import AsyncImages, AsyncRegistries
from boxwright.sdk.aio.keys import AsyncKeys
from boxwright.sdk.aio.nodes import AsyncNodes
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.aio.snapshots import AsyncSnapshots
from boxwright.sdk.aio.volumes import AsyncVolumes
from boxwright.sdk.requests import WAIT_SECONDS, Request
from boxwright.sdk.settings import LocalPath, Settings
from boxwright.sdk.specs import spec_from, without_nulls


class AsyncClient:
    def __init__(
        self,
        *,
        url: str | None = None,
        api_key: str | None = None,
        namespace: str | None = None,
        kubeconfig: LocalPath | None = None,
        context: str | None = None,
        ca_file: LocalPath | None = None,
        retry_seconds: float = 60,
    ) -> None:
        """With no arguments it uses BOXWRIGHT_URL and BOXWRIGHT_API_KEY if they are set, and else the kubeconfig.

        The first call connects. What is safe to repeat is retried through an outage of up to `retry_seconds`.
        """
        settings = Settings(url, api_key, namespace, kubeconfig, context, ca_file, retry_seconds)
        self.settings = settings
        self._session = AsyncSession(settings)
        self.boxes = AsyncBoxes(self._session)
        self.approvals = AsyncApprovals(self._session)
        self.volumes = AsyncVolumes(self._session)
        self.snapshots = AsyncSnapshots(self._session)
        self.images = AsyncImages(self._session)
        self.registries = AsyncRegistries(self._session)
        self.keys = AsyncKeys(settings)
        self.nodes = AsyncNodes(settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. Boxes and their commands carry on."""
        await self._session.aclose()

    async def namespace(self) -> str:
        """The one that was given, or else that of the kubeconfig's context or of the API key."""
        return await self._session.namespace()

    async def me(self) -> Principal:
        return await self._session.get(Request(routes.GET_ME), Principal)

    async def config(self) -> ServerConfig:
        """The gateway's version, features, sizes and limits."""
        return await self._session.get(Request(routes.GET_CONFIG), ServerConfig)

    async def run(
        self,
        files: Mapping[str, str],
        entrypoint: str | None = None,
        *,
        language: Language | None = None,
        interpreter: Sequence[str] | str | None = None,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        stdin: str = "",
        timeout: float = 60,
        read_only: bool = False,
        wait: float = WAIT_SECONDS,
        **spec: Any,
    ) -> RunResult:
        """Run a program in a box of its own, which is then deleted. Other keywords are the fields of that box's spec.

        `files` holds text by path. Unless they are given, the first is the entrypoint and its suffix the language.
        """
        body = {
            "files": dict(files),
            "entrypoint": entrypoint or [*files, None][0],
            "language": language,
            "interpreter": [interpreter] if isinstance(interpreter, str) else interpreter,
            "args": args,
            "env": dict(env or {}),
            "stdin": stdin,
            "timeout_seconds": timeout,
            "read_only": read_only,
            "spec": without_nulls(spec_from(spec)),
        }
        return await self._session.get(Request(routes.RUN, query={"wait": wait}, body=body), RunResult)
