"""Reads and writes, typed by the class of the resource."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

from boxwright.crds.resource import Model, Resource
from boxwright.kube.connection import Connection
from boxwright.kube.errors import ConflictError, NotFoundError

R = TypeVar("R", bound=Resource)

_APPLY = "application/apply-patch+yaml"
_MERGE = "application/merge-patch+json"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_ATTEMPTS = 8


def path_of(kind: type[Resource], namespace: str = "", name: str = "") -> str:
    root = "/apis" if "/" in kind.api_version else "/api"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    member = f"/{quote(name, safe='')}" if name else ""
    return f"{root}/{kind.api_version}{scope}/{kind.plural}{member}"


def selectors(fields: Mapping[str, str] | None, labels: Mapping[str, str] | None) -> dict[str, str]:
    def joined(terms: Mapping[str, str]) -> str:
        escapes = str.maketrans({character: "\\" + character for character in "\\,="})
        return ",".join(f"{key}={value.translate(escapes)}" for key, value in terms.items())

    return {name: joined(terms) for name, terms in (("fieldSelector", fields), ("labelSelector", labels)) if terms}


class Cluster:
    """A write to an object never lands on a later one of the same name. It returns None if the object is gone."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @classmethod
    async def connect(cls, kubeconfig: Path | None = None) -> Self:
        """Uses the given file, or else $KUBECONFIG, or else the pod's ServiceAccount."""
        return cls(await Connection.open(kubeconfig))

    async def close(self) -> None:
        await self.connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def get(self, kind: type[R], name: str, namespace: str = "") -> R | None:
        try:
            return kind.model_validate_json(await self.connection.call("GET", path_of(kind, namespace, name)))
        except NotFoundError:
            return None

    async def list(
        self,
        kind: type[R],
        namespace: str = "",
        *,
        fields: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[R]:
        """With no namespace, lists them all."""
        answer = await self.connection.call("GET", path_of(kind, namespace), selectors(fields, labels))
        return [kind.model_validate(item) for item in json.loads(answer)["items"]]

    async def uids(self, kind: type[Resource], since: int) -> set[str]:
        """Which objects exist in the whole cluster, at that resourceVersion or later. The server's cache answers."""
        query = {"resourceVersion": str(since), "resourceVersionMatch": "NotOlderThan"}
        answer = await self.connection.call("GET", path_of(kind), query, accept=_METADATA_ONLY)
        return {item["metadata"]["uid"] for item in json.loads(answer)["items"] or []}

    async def create(self, obj: R) -> R:
        answer = await self.connection.call("POST", path_of(type(obj), obj.namespace), body=obj.manifest())
        return obj.model_validate_json(answer)

    async def apply(self, obj: R, *, manager: str) -> R:
        """Creates or updates whatever has that name, such as a Lease, by server-side apply."""
        return await self._patch(obj, obj.manifest(), _APPLY, query={"fieldManager": manager, "force": "true"})

    async def delete(self, obj: Resource, *, guard: bool = False) -> None:
        """With `guard`, does nothing if the object changed since it was read."""
        version = {"resourceVersion": obj.metadata.resource_version} if guard else {}
        options = {"preconditions": {"uid": obj.uid, **version}} if obj.uid else None
        with suppress(NotFoundError, ConflictError):
            await self.connection.call("DELETE", path_of(type(obj), obj.namespace, obj.name), body=options)

    async def patch(self, obj: R, changes: Mapping[str, Any], *, guard: bool = False) -> R | None:
        """Makes a JSON merge patch. With `guard`, raises ConflictError if the object changed since it was read."""
        return await self._write(obj, lambda current: self._merge(current, changes), guard)

    async def apply_status(self, obj: R, status: Model, *, manager: str, guard: bool = False) -> R | None:
        """Makes `status` all that `manager` says of the object, taking fields over from other managers.

        With `guard`, raises ConflictError if the object changed since it was read.
        """
        body = {"apiVersion": obj.api_version, "kind": obj.kind, "status": status.to_json()}
        query = {"fieldManager": manager, "force": "true"}

        def write(current: R) -> Awaitable[R]:
            metadata = {"name": current.name, "resourceVersion": current.metadata.resource_version}
            return self._patch(current, body | {"metadata": metadata}, _APPLY, "/status", query)

        return await self._write(obj, write, guard)

    async def patch_status(self, obj: R, changes: Mapping[str, Any]) -> R | None:
        """A JSON merge patch, which raises ConflictError if the object changed since it was read."""
        body = {"metadata": {"resourceVersion": obj.metadata.resource_version}, "status": changes}
        return await self._write(obj, lambda current: self._patch(current, body, _MERGE, "/status"), guard=True)

    async def add_finalizer(self, obj: R, finalizer: str) -> R | None:
        """Does nothing to an object that is being deleted, which can take no new finalizer."""

        async def write(current: R) -> R:
            if finalizer in current.metadata.finalizers or current.deleting:
                return current
            return await self._merge(current, {"metadata": {"finalizers": [*current.metadata.finalizers, finalizer]}})

        return await self._write(obj, write)

    async def remove_finalizer(self, obj: R, finalizer: str) -> R | None:
        def write(current: R) -> Awaitable[R]:
            others = [each for each in current.metadata.finalizers if each != finalizer]
            return self._merge(current, {"metadata": {"finalizers": others}})

        return await self._write(obj, write)

    async def _write(self, obj: R, write: Callable[[R], Awaitable[R]], guard: bool = False) -> R | None:
        """Repeats a write that is conditional on the resourceVersion, for as long as the object is the same one.

        Sending the uid would not do: the API server ignores it in a write to the status of a custom resource.
        """
        current: R | None = obj
        attempts = 1 if guard else _ATTEMPTS
        while current and current.uid == obj.uid:
            try:
                return await write(current)
            except NotFoundError:
                break
            except ConflictError:
                attempts -= 1
                if not attempts:
                    raise
            current = await self.get(type(obj), obj.name, obj.namespace)
        return None

    async def _merge(self, obj: R, changes: Mapping[str, Any]) -> R:
        metadata = {**changes.get("metadata", {}), "resourceVersion": obj.metadata.resource_version}
        return await self._patch(obj, {**changes, "metadata": metadata}, _MERGE)

    async def _patch(
        self, obj: R, body: Any, content_type: str, subresource: str = "", query: Mapping[str, str] | None = None
    ) -> R:
        path = path_of(type(obj), obj.namespace, obj.name) + subresource
        return obj.model_validate_json(
            await self.connection.call("PATCH", path, query, body, content_type=content_type)
        )
