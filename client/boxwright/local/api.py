"""The few blocking calls that setting up a cluster makes to its API server, as the administrator."""

import json
import ssl
from pathlib import Path
from typing import Any

import httpx

from boxwright.local.errors import LocalClusterError

Object = dict[str, Any]


class AdminApi:
    def __init__(self, server: str, pki: Path) -> None:
        self.tls = ssl.create_default_context(cafile=pki / "ca.crt")
        self.tls.load_cert_chain(pki / "admin.crt", pki / "admin.key")
        self.http = httpx.Client(base_url=server, verify=self.tls, trust_env=False, timeout=120)
        self._resources: dict[tuple[str, str], str] = {}

    def answers(self, path: str) -> bool:
        try:
            return self.http.get(path).is_success
        except httpx.TransportError:
            return False

    def get(self, path: str) -> Object | None:
        response = self.http.get(path)
        return None if response.status_code == httpx.codes.NOT_FOUND else _body(response)

    def create(self, path: str, body: Object) -> Object:
        return _body(self.http.post(path, json=body))

    def apply(self, manifest: Object) -> Object:
        response = self.http.patch(
            self._path(manifest),
            content=json.dumps(manifest),
            params={"fieldManager": "boxwright-local", "force": "true"},
            headers={"Content-Type": "application/apply-patch+yaml"},
        )
        return _body(response)

    def _path(self, manifest: Object) -> str:
        version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
        group = "/api/v1" if version == "v1" else f"/apis/{version}"
        if (version, kind) not in self._resources:
            for resource in _body(self.http.get(group))["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource["name"]
        scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        return f"{group}{scope}/{self._resources[version, kind]}/{metadata['name']}"


def _body(response: httpx.Response) -> Object:
    if response.is_error:
        request = response.request
        raise LocalClusterError(f"The API server refused {request.method} {request.url.path}: {response.text}")
    return dict(response.json())
