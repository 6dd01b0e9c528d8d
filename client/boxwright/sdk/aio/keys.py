"""API keys. They are managed through the API server, so this needs a kubeconfig: no key can make another."""

from typing import Any
from urllib.parse import quote

from boxwright.api.credentials import API_KEYS_PATH, new_api_key
from boxwright.sdk.aio.kubernetes import AsyncKubernetes, log_in
from boxwright.sdk.errors import InvalidArgumentError
from boxwright.sdk.results import KeyInfo, NewKey
from boxwright.sdk.settings import Settings


class AsyncKeys:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def create(self, name: str, *, service_account: str) -> NewKey:
        """A key with the rights of a ServiceAccount, which must exist already."""
        async with log_in(self._settings) as kubernetes:
            try:
                key, resource = new_api_key(name, self._namespace(kubernetes), service_account)
            except ValueError as error:
                raise InvalidArgumentError(
                    f"{service_account!r} cannot name a ServiceAccount", operation="createKey"
                ) from error
            stored = await kubernetes.call("createKey", "POST", self._path(kubernetes), resource.manifest())
        return NewKey(*_facts(stored), key)

    async def revoke(self, name: str) -> None:
        if not name.strip("."):  # The request would be about all keys.
            raise InvalidArgumentError(f"{name!r} cannot name a key", operation="revokeKey")
        async with log_in(self._settings) as kubernetes:
            await kubernetes.call("revokeKey", "DELETE", f"{self._path(kubernetes)}/{quote(name, safe='')}")

    async def list(self) -> list[KeyInfo]:
        async with log_in(self._settings) as kubernetes:
            stored = await kubernetes.call("listKeys", "GET", self._path(kubernetes))
        return [KeyInfo(*_facts(each)) for each in stored["items"]]

    def _namespace(self, kubernetes: AsyncKubernetes) -> str:
        return self._settings.namespace or kubernetes.namespace

    def _path(self, kubernetes: AsyncKubernetes) -> str:
        return API_KEYS_PATH.format(namespace=quote(self._namespace(kubernetes), safe=""))


def _facts(stored: Any) -> tuple[str, str, str, str]:
    metadata, spec = stored["metadata"], stored["spec"]
    return metadata["name"], spec["serviceAccountName"], spec["prefix"], metadata["creationTimestamp"]
