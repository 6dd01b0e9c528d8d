"""Writes to Kubernetes on a caller's behalf.

A gateway that could impersonate its callers could impersonate the cluster's administrator. So it writes as a stand-in
with a few fixed rights, which has `boxes/exec` or `snapshots/restore` only when the caller has. Admission policies do
the rest.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from boxwright.crds.box import Box
from boxwright.crds.resource import GROUP, Resource
from boxwright.gateway.auditing import audit_box
from boxwright.kube import Cluster
from boxwright.kube.cluster import R, path_of

STAND_IN, MAY_EXEC, MAY_RESTORE = "boxwright:caller", "boxwright:may-exec", "boxwright:may-restore"

_CALLER_HEADER = "Impersonate-Extra-" + quote(f"{GROUP}/caller", safe="")
_STRICT = {"fieldValidation": "Strict", "fieldManager": "boxwright-gateway"}


class Writer:
    """Bodies are plain JSON, so that the API server is the one judge of a spec. It refuses unknown fields."""

    def __init__(self, cluster: Cluster, username: str, *, may_exec: bool, may_restore: bool) -> None:
        headers = [("Impersonate-User", STAND_IN), (_CALLER_HEADER, quote(username, safe=":@/"))]
        if may_exec:
            headers.append(("Impersonate-Group", MAY_EXEC))
        if may_restore:
            headers.append(("Impersonate-Group", MAY_RESTORE))
        self._connection = cluster.connection.with_headers(headers)

    async def create(self, kind: type[R], namespace: str, body: Mapping[str, Any]) -> R:
        manifest = {"apiVersion": kind.api_version, "kind": kind.kind, **body}
        answer = await self._connection.call("POST", path_of(kind, namespace), _STRICT, manifest)
        return _audited("create", kind.model_validate_json(answer), body)

    async def patch(self, obj: R, changes: Mapping[str, Any], *, dry_run: bool = False) -> R:
        """A JSON merge patch, which never lands on a later object of the same name."""
        body = {**changes, "metadata": {**changes.get("metadata", {}), "uid": obj.uid}}
        path = path_of(type(obj), obj.namespace, obj.name)
        query = _STRICT | {"dryRun": "All"} if dry_run else _STRICT
        answer = await self._connection.call("PATCH", path, query, body, content_type="application/merge-patch+json")
        changed = obj.model_validate_json(answer)
        return changed if dry_run else _audited("change", changed, changes)

    async def ensure(self, kind: type[R], namespace: str, name: str) -> R:
        """Make an empty one unless it exists. RBAC can confine this to one name, which it cannot do with `create`."""
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}}
        path, apply = path_of(kind, namespace, name), "application/apply-patch+yaml"
        return kind.model_validate_json(await self._connection.call("PATCH", path, _STRICT, body, content_type=apply))

    async def replace(self, kind: type[R], namespace: str, body: Mapping[str, Any]) -> None:
        """Unlike a patch, this tells nothing of what was there."""
        manifest = {"apiVersion": kind.api_version, "kind": kind.kind, **body}
        await self._connection.call("PUT", path_of(kind, namespace, body["metadata"]["name"]), _STRICT, manifest)

    async def delete(self, obj: Resource, *, guard: bool = False) -> None:
        await Cluster(self._connection).delete(obj, guard=guard)
        _audited("delete", obj, {})


def _audited(action: str, obj: R, body: Mapping[str, Any]) -> R:
    """A node's line for an entry of `spec.execs` knows no user. This one says who wrote that generation."""
    if isinstance(obj, Box):
        audit_box(action, obj, generation=obj.metadata.generation, fields=sorted(body.get("spec") or ()))
    return obj
