# Generated from aio/client.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""Where every use of the SDK starts."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from boxwright.api import routes
from boxwright.api.executions import RunResult
from boxwright.api.languages import Language
from boxwright.api.server import Principal, ServerConfig
from boxwright.sdk.requests import WAIT_SECONDS, Request
from boxwright.sdk.settings import LocalPath, Settings
from boxwright.sdk.specs import spec_from, without_nulls
from boxwright.sdk.sync.approvals import Approvals
from boxwright.sdk.sync.boxes import Boxes
from boxwright.sdk.sync.images import Images, Registries
from boxwright.sdk.sync.keys import Keys
from boxwright.sdk.sync.nodes import Nodes
from boxwright.sdk.sync.session import Session
from boxwright.sdk.sync.snapshots import Snapshots
from boxwright.sdk.sync.volumes import Volumes


class Client:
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
        self._session = Session(settings)
        self.boxes = Boxes(self._session)
        self.approvals = Approvals(self._session)
        self.volumes = Volumes(self._session)
        self.snapshots = Snapshots(self._session)
        self.images = Images(self._session)
        self.registries = Registries(self._session)
        self.keys = Keys(settings)
        self.nodes = Nodes(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Boxes and their commands carry on."""
        self._session.close()

    def namespace(self) -> str:
        """The one that was given, or else that of the kubeconfig's context or of the API key."""
        return self._session.namespace()

    def me(self) -> Principal:
        return self._session.get(Request(routes.GET_ME), Principal)

    def config(self) -> ServerConfig:
        """The gateway's version, features, sizes and limits."""
        return self._session.get(Request(routes.GET_CONFIG), ServerConfig)

    def run(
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
        return self._session.get(Request(routes.RUN, query={"wait": wait}, body=body), RunResult)
